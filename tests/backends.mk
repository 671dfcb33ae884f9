# The checks of back ends that this CPU may not run, for an x86-64 host with AVX2. The Makefile
# includes this file, and docs/backends.md describes each target.

.PHONY: check-backends check-loops check-old-x86 check-emulated check-emulated-digests check-arm \
  check-arm-digests check-clang check-real-models native-programs arm-digest

check-backends: check-loops check-old-x86 check-emulated check-arm check-clang

# Emulators run the tests of kernels, on the scalar back end and one other. A back end that shares
# another's objects needs only those of the dot products. GroupedCrossProduct would take minutes.
BRIEFLY := env LOWBIT_TEST_BRIEFLY=1
NO_KERNELS := *Environment*:Graph*:Service*:Session*:SharedExecutor*:ThreadPool*:Usable*:Workers*
KERNEL_TESTS := -$(NO_KERNELS):GroupedCross*
DOT_TESTS := *Conv*:*MatMul*:*Winograd*:Strips*:Vector*
TESTS_neon := $(KERNEL_TESTS)
TESTS_avx512 := $(KERNEL_TESTS):Dispatch*
tests_for = --gtest_brief=1 --gtest_filter='$(or $(TESTS_$(1)),$(DOT_TESTS))'

native-programs: extension
	$(BUILD) --preset dev --parallel $(JOBS) --target lowbit_tests lowbit_digest

check-loops: extension arm-digest
	"$(PYTHON)" tools/check_loops.py build/dev
	"$(PYTHON)" tools/check_loops.py build/arm

# Without AVX; with AVX but not AVX2; with AVX2 that the system does not save; without AVX-512.
OLD_X86 := qemu64 SandyBridge Haswell,-xsave Haswell
check-old-x86: native-programs
	for cpu in $(OLD_X86); do qemu-x86_64 -cpu $$cpu,check=off build/dev/tests/lowbit_tests \
	  --gtest_brief=1 --gtest_filter='Dispatch.Sees*:Vector.*' || exit; done
	$(DIGESTS) --runs 2 "scalar=qemu-x86_64 -cpu qemu64 build/dev/tests/lowbit_digest" \
	  "avx2=qemu-x86_64 -cpu Haswell build/dev/tests/lowbit_digest"

EMULATED ?= $(filter-out \
  $(shell PYTHONPATH=python "$(PYTHON)" -c "import lowbit; print(*lowbit.cpu_info().available)"), \
  avxvnni avx512 avx512vnni)

check-emulated-digests: extension
	for isa in $(EMULATED); do \
	  $(BUILD) --preset dev --parallel $(JOBS) --target lowbit_digest_$$isa && \
	  $(DIGESTS) $$isa=build/dev/tests/emulation/lowbit_digest_$$isa || exit; done

check-emulated: check-emulated-digests
	$(foreach isa,$(EMULATED),$(BUILD) --preset dev --parallel $(JOBS) --target lowbit_tests_$(isa) \
	  && $(BRIEFLY) build/dev/tests/emulation/lowbit_tests_$(isa) $(call tests_for,$(isa)) &&) true

# Each CPU must choose its back end by itself.
QEMU_neon := qemu-aarch64 -cpu cortex-a53
QEMU_neondot := qemu-aarch64 -cpu neoverse-n1
QEMU_neoni8mm := qemu-aarch64 -cpu max,sve=off,pauth=off
ARM_BACKENDS := neon neondot neoni8mm
ARM_RUNNERS := $(foreach isa,$(ARM_BACKENDS),"$(isa)=$(QEMU_$(isa)) build/arm/tests/lowbit_digest")

arm-digest: $(call environment,test)
	$(CMAKE) --log-level=WARNING --preset arm
	$(BUILD) --preset arm --parallel $(JOBS) --target lowbit_digest

check-arm-digests: extension arm-digest
	$(DIGESTS) $(ARM_RUNNERS) \
	  "scalar=env LOWBIT_ISA=scalar $(QEMU_neon) build/arm/tests/lowbit_digest"

check-arm: check-arm-digests
	$(BUILD) --preset arm --parallel $(JOBS) --target lowbit_tests
	"$(PYTHON)" tools/check_symbols.py build/arm
	printf '%s\n' $(foreach isa,$(ARM_BACKENDS), \
	  "$(QEMU_$(isa)) build/arm/tests/lowbit_tests $(call tests_for,$(isa))") \
	  | xargs -P $(JOBS) -L 1 $(BRIEFLY)

check-clang: extension
	$(CMAKE) --log-level=WARNING --preset clang
	$(BUILD) --preset clang --parallel $(JOBS) --target lowbit_digest
	$(DIGESTS) --native build/clang/tests/lowbit_digest

# Not part of check-all: SUITE is a folder that bench/prepare_models.py has filled.
check-real-models: native-programs arm-digest
	$(DIGESTS) --suite "$(or $(SUITE),$(error set SUITE to the folder of the models))" --runs 2,1r \
	  --native build/dev/tests/lowbit_digest $(ARM_RUNNERS)
