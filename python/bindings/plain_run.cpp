#include "plain_run.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "arrays.h"
#include "lowbit/error.h"
#include "runs.h"

namespace lowbit::python {
namespace {

// Views of some arrays, in order.
class BorrowedArrays {
 public:
  explicit BorrowedArrays(size_t count) : items_(count) { tensors_.reserve(count); }

  /// Null if the array cannot be borrowed.
  const Tensor* add(nb::handle array) {
    Item& item = items_[tensors_.size()];
    item.tensor = item.array.borrow(array);
    return tensors_.emplace_back(item.tensor ? &*item.tensor : nullptr);
  }
  const std::vector<const Tensor*>& tensors() const { return tensors_; }

 private:
  struct Item {
    BorrowedArray array;
    std::optional<Tensor> tensor;
  };

  std::vector<Item> items_;
  std::vector<const Tensor*> tensors_;
};

nb::list filled_copies(const Session& session, const BorrowedArrays& feeds, const nb::tuple& blanks,
                       const RunOptions& options) {
  static const nb::handle copy = PyUnicode_InternFromString("copy");
  nb::list results;
  BorrowedArrays buffers(blanks.size());
  for (const nb::handle blank : blanks) {
    const nb::object array = blank.attr(copy)();
    buffers.add(array);
    results.append(array);
  }
  without_gil([&] { session.run_into(feeds.tensors(), buffers.tensors(), options); });
  return results;
}

}  // namespace

nb::object from_result(const Tensor& result) {
  if (result.is_none()) return nb::none();
  if (!result.is_sequence()) return to_numpy(result);
  nb::list items;
  for (const Tensor& item : result.items()) items.append(to_numpy(item));
  return items;
}

nb::object run_plain(const Session& session, nb::handle arrays, nb::handle output_names,
                     nb::list blanks, bool handles_signals) {
  const std::vector<ValueInfo>& inputs = session.inputs();
  if (!PyDict_CheckExact(arrays.ptr()) || nb::len(arrays) != inputs.size()) return nb::none();
  std::vector<std::string> names;
  if (!output_names.is_none() &&
      (!PyList_CheckExact(output_names.ptr()) || !nb::try_cast(output_names, names, false))) {
    return nb::none();
  }
  BorrowedArrays feeds(inputs.size());
  for (const ValueInfo& input : inputs) {
    if (input.name.find('\0') != std::string::npos) return nb::none();
    const Tensor* feed = feeds.add(PyDict_GetItemString(arrays.ptr(), input.name.c_str()));
    if (!feed || (input.shape && input.shape->size() != feed->shape().size())) return nb::none();
  }
  const RunOptions options = stopped_by(nullptr, handles_signals);
  const bool wants_all =
      names.empty() || std::ranges::equal(names, session.outputs(), {}, {}, &ValueInfo::name);
  if (wants_all && !blanks.empty()) {
    try {
      // Another thread may empty the list meanwhile.
      return filled_copies(session, feeds, nb::tuple(nb::handle(blanks)), options);
    } catch (const Error& error) {
      if (std::string_view(error.what()).find("the buffer for output") == std::string::npos) throw;
      blanks.clear();
    }
  }
  NamedTensors named;
  for (size_t i = 0; i < inputs.size(); ++i) named.emplace(inputs[i].name, *feeds.tensors()[i]);
  return to_list(without_gil([&] { return session.run(named, names, {}, options); }), from_result);
}

}  // namespace lowbit::python
