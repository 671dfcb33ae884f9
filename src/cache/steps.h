// How a load skips the work that an earlier load of the same model did.
//
// Every load parses, optimises and prepares in the same way. Only its costly steps go through the
// functions here: reading a tensor, folding a node, and packing. The first load does each step, and
// notes the types, shapes and digests of its results. It also watches whether anything but another
// step reads them (tensor/watch.h). Those that are read, or that the model keeps, are stored.
//
// A later load looks each step up by its recipe and the digests of its sources. A stored result is
// a view of the mapped file. Any other is a stand-in, which has a type, a shape and a digest but no
// elements: it only leads to further steps. If one is read all the same, that load is thrown away.
//
// So code that reads weights need not know of the cache to be right. What it reads is stored, and
// what it packs is shared; making it a step saves that space and its time.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "cache/sealed_file.h"
#include "lowbit/tensor.h"

namespace lowbit::cache {

/// Work on fewer bytes than this takes no longer than looking it up.
inline constexpr size_t kLeastCachedBytes = 1024;

using Make = std::function<std::vector<Tensor>()>;

/// Whether this thread loads a model through a cache, and is not inside a step.
bool is_active() noexcept;

/// Returns `make()`, or what that gave in the first load. `recipe` names the work, and states what
/// else than the `sources` it depends on. The results must never be written.
std::vector<Tensor> step(std::span<const Tensor> sources, std::string_view recipe,
                         const Make& make);

/// The same for the tensor of `size` bytes that `read` takes from this place in the model.
Tensor read_step(std::string_view place, size_t size, const std::function<Tensor()>& read);

/// For a contiguous tensor that is never written again: an equal one, which is aligned to
/// `kAlignment` unless it is a view of a step's result, and is mapped if the cache has it. Only
/// while `is_active`.
Tensor shared(const Tensor& tensor);
/// The same for bytes that are about to be read. They are copied only if they are new, and if they
/// have no owner or are not aligned.
std::shared_ptr<const std::byte> shared(std::span<const std::byte> bytes,
                                        std::shared_ptr<const void> owner);

/// While it lives, the steps of this thread go through it.
class Load {
 public:
  class State;

  /// A first load.
  explicit Load(Draft& draft);
  /// A later one. Throws if the file has no sound index.
  explicit Load(std::shared_ptr<const SealedFile> file);
  Load(const Load&) = delete;
  Load& operator=(const Load&) = delete;
  ~Load();

  /// Ends a first load, whose model is still alive, by completing the draft. Throws if any write
  /// has failed, which does the model no harm.
  void finish_draft();
  /// Whether a later load has read a stand-in, or still holds one.
  bool needs_stand_in() const;

 private:
  std::shared_ptr<State> state_;
  State* outer_;
};

}  // namespace lowbit::cache
