# The sanitizers and the fuzzers, all built by clang. The Makefile includes this file, and
# CONTRIBUTING.md describes each target.

.PHONY: check-sanitizers check-asan check-asan-brief check-asan-python check-tsan fuzzers fuzz \
  fuzz-builder fuzz-cache fuzz-language fuzz-model fuzz-operator fuzz-reader

check-sanitizers: check-asan check-asan-python check-tsan

FUZZERS := builder cache language model operator reader
MOST_BYTES_language := 400000
MOST_BYTES_operator := 160
FUZZ_SECONDS ?= 1200
# An allocation far beyond the targets' memory limit is one that nothing checked.
fuzzer = env UBSAN_OPTIONS=print_stacktrace=1 build/asan/tests/fuzz/$(1)_fuzzer -timeout=30 \
  -malloc_limit_mb=256 -rss_limit_mb=4096 -artifact_prefix=build/$(1)-

fuzzers: extension
	$(CMAKE) --log-level=WARNING --preset asan
	$(BUILD) --preset asan --parallel $(JOBS) --target $(FUZZERS:=_fuzzer)
	"$(PYTHON)" tests/fuzz/seeds.py build/seeds
	PYTHONPATH=tests/python/language "$(PYTHON)" tests/fuzz/language_seeds.py build/seeds/language
	"$(PYTHON)" tests/fuzz/cache_seeds.py build/seeds/cache

# Most nodes are tested from Python. Replaying the seeds runs those models under the sanitizers.
check-asan: fuzzers
	$(BUILD) --preset asan --parallel $(JOBS)
	$(CTEST) --preset asan
	$(foreach name,$(FUZZERS),$(call fuzzer,$(name)) -runs=0 -entropic=0 -verbosity=0 build/seeds/$(name) &&) true

check-asan-brief: $(call environment,test)
	$(CONFIGURE) --preset asan-brief
	$(BUILD) --preset asan-brief --parallel $(JOBS) --target lowbit_tests lowbit_allocation_tests
	$(CTEST) --preset asan-brief

# Python itself is not sanitized, so the runtime is preloaded, and with it the C++ library, whose
# exceptions it intercepts. Python does not free its memory at exit, which would count as leaks.
SANITIZED := build/asan-brief/sanitized
library = $(shell clang++-22 -print-file-name=$(1))
UNDER_ASAN = env PYTHONPATH="$(CURDIR)/$(SANITIZED)" UBSAN_OPTIONS=print_stacktrace=1 \
  ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
  LD_PRELOAD="$(call library,libclang_rt.asan-$(shell uname -m).so) $(call library,libstdc++.so)"

# With pytest's usual capture, a report would be lost with the process that it ends.
check-asan-python: $(call environment,test)
	$(CONFIGURE) --preset asan-brief
	$(BUILD) --preset asan-brief --parallel $(JOBS) --target lowbit_python
	rm -rf $(SANITIZED) && mkdir $(SANITIZED)
	cp -R python/lowbit tests/sanitized/sitecustomize.py $(SANITIZED)
	cp build/asan-brief/python/_core.*.so $(SANITIZED)/lowbit
	$(UNDER_ASAN) "$(PYTHON)" -c "from lowbit import _core; assert '$(SANITIZED)' in _core.__file__"
	$(UNDER_ASAN) $(PYTEST) -o pythonpath="$(SANITIZED) tests/python/models" --capture=sys \
	  -m "not pytorch and not resident_memory" tests/python/models $(ARGS)

check-tsan: $(call environment,test)
	$(CMAKE) --log-level=WARNING --preset tsan
	$(BUILD) --preset tsan --parallel $(JOBS) --target lowbit_tests
	$(CTEST) --preset tsan

fuzz: $(FUZZERS:%=fuzz-%)

$(FUZZERS:%=fuzz-%): fuzz-%: fuzzers
	mkdir -p build/corpus/$*
	$(call fuzzer,$*) -max_total_time=$(FUZZ_SECONDS) -len_control=0 -entropic_scale_per_exec_time=1 \
	  -max_len=$(or $(MOST_BYTES_$*),16384) build/corpus/$* build/seeds/$*
