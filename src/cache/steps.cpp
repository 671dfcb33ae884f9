#include "cache/steps.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <exception>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/memory.h"
#include "base/memory_account.h"
#include "cache/index.h"
#include "tensor/dtype.h"
#include "tensor/strided.h"
#include "tensor/watch.h"

namespace lowbit::cache {

// The memory of one content, which all its tensors share.
struct Block : TensorWatch {
  Block(Content its_content, std::weak_ptr<Load::State> its_load)
      : content(its_content), load(std::move(its_load)) {}
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;
  ~Block();

  Content content;
  std::weak_ptr<Load::State> load;
  const std::byte* data = nullptr;
  std::shared_ptr<const void> owner;
  std::shared_ptr<MemoryAccount> charged;  // For mapped bytes.
  bool is_stand_in = false;
};

namespace {

using Bytes = std::span<const std::byte>;

thread_local Load::State* current_load = nullptr;

Block* block_of(const Tensor& tensor) {
  return static_cast<Block*>(TensorAccess::watch_of(tensor));
}

Bytes bytes_in(const Tensor& tensor) {
  return {static_cast<const std::byte*>(tensor.raw_data()), tensor.byte_size()};
}

bool is_plain(const Tensor& tensor) {
  return !tensor.is_quantized() && !tensor.is_sequence() && !tensor.is_none();
}

// Tells a view's elements from all others, and reads them only if they have no digest yet.
std::string identity_of(Tensor view) {
  Digest digest;
  uintptr_t start = TensorAccess::address_of(view);
  if (const Block* block = block_of(view)) {
    digest = block->content.digest;
    start = reinterpret_cast<uintptr_t>(block->data);
  } else if (view.size() > 0) {
    if (is_sub_byte(view.dtype())) view = view.contiguous();  // Its range is only a bound.
    const AddressRange range = address_range(view);
    start = range.begin;
    const size_t before = TensorAccess::address_of(view) - start;
    digest = digest_of({bytes_in(view).data() - before, range.end - start});
  }
  return text(digest.hex(), TensorAccess::address_of(view) - start, " ",
              TensorAccess::place_in_byte(view), view.dtype(), view.shape(), view.strides());
}

}  // namespace

class Load::State : public std::enable_shared_from_this<State> {
 public:
  explicit State(Draft& draft) : draft_(&draft) {}
  explicit State(std::shared_ptr<const SealedFile> file)
      : file_(std::move(file)), index_(decode(file_->bytes())) {}

  bool is_in_step() const { return is_in_step_; }
  bool has_read_stand_in() const { return has_read_stand_in_; }

  std::vector<Tensor> step(std::span<const Tensor> sources, std::string_view recipe,
                           const Make& make) {
    std::string description;
    for (const Tensor& source : sources) description += identity_of(source);
    const Digest key = digest_of(text(description, ":", recipe));
    if (draft_) return record(key, sources, make);
    const auto found = index_.steps.find(key);
    if (found == index_.steps.end()) return run(make);
    std::vector<Tensor> results;
    for (const auto& [type, shape, content] : found->second) {
      if (content.size == 0) {
        results.push_back(Tensor::empty(type, shape));
        continue;
      }
      std::shared_ptr<Block> block = find(content);
      if (!block) block = stand_in(content);
      results.push_back(TensorAccess::watched(block, block->data, type, shape));
    }
    return results;
  }

  Tensor watched(const Tensor& tensor) {
    const Block* own = block_of(tensor);
    const bool is_whole = own && tensor.is_contiguous() && tensor.byte_size() == own->content.size;
    if (is_whole || tensor.size() == 0) return tensor;
    const auto dense = std::make_shared<Tensor>(own ? tensor.clone() : tensor.contiguous());
    const std::shared_ptr<Block> block = block_for(bytes_in(*dense), dense);
    return TensorAccess::watched(block, block->data, tensor.dtype(), tensor.shape());
  }

  std::shared_ptr<Block> block_for(Bytes bytes, std::shared_ptr<const void> owner) {
    if (const auto at = by_address_.find(bytes.data()); at != by_address_.end()) {
      std::shared_ptr<Block> block = at->second.lock();
      if (block && block->content.size == bytes.size()) return block;
    }
    const Content content = {digest_of(bytes), bytes.size()};
    if (std::shared_ptr<Block> block = find(content)) return block;
    if (owner && reinterpret_cast<uintptr_t>(bytes.data()) % kAlignment == 0) {
      return add(content, bytes.data(), std::move(owner));
    }
    const auto copy = std::make_shared<AlignedBuffer>(bytes.size());
    std::ranges::copy(bytes, copy->data());
    return add(content, copy->data(), copy);
  }

  // For a block that was read, or that the model keeps.
  void need(const Block& block) noexcept {
    has_read_stand_in_ |= block.is_stand_in;
    if (!draft_ || failure_ || index_.offsets.contains(block.content)) return;
    try {
      constexpr std::array<std::byte, kAlignment> kPadding{};
      draft_->append(std::span(kPadding).first((0 - draft_->size()) % kAlignment));
      index_.offsets[block.content] = draft_->size();
      draft_->append({block.data, block.content.size});
    } catch (...) {
      failure_ = std::current_exception();
    }
  }

  // In the order in which they were made, which is about that in which a run reads them.
  void need_survivors() {
    for (const std::weak_ptr<Block>& each : in_order_) {
      if (const std::shared_ptr<Block> block = each.lock()) need(*block);
    }
  }

  void finish_draft() {
    need_survivors();
    Draft& draft = *std::exchange(draft_, nullptr);
    if (failure_) std::rethrow_exception(failure_);
    for (const Digest& key : unfit_) index_.steps.erase(key);
    draft.append(encode(index_));
  }

 private:
  std::vector<Tensor> run(const Make& make) {
    std::vector<Tensor> results;
    is_in_step_ = true;
    try {
      results = make();
    } catch (...) {
      is_in_step_ = false;
      throw;
    }
    is_in_step_ = false;
    for (Tensor& result : results) {
      if (is_plain(result)) result = watched(result);
    }
    return results;
  }

  // A step is unfit if it throws, if it gives more than elements, or if its key does not settle
  // its results. Every load then does it, and so needs its sources.
  std::vector<Tensor> record(Digest key, std::span<const Tensor> sources, const Make& make) {
    std::vector<Block*> unread;
    for (const Tensor& source : sources) {
      Block* block = block_of(source);
      if (block && !block->is_read.exchange(true)) unread.push_back(block);
    }
    const bool was_fit = unfit_.insert(key).second;
    std::vector<Tensor> tensors = run(make);
    if (!was_fit || !std::ranges::all_of(tensors, is_plain)) return tensors;
    std::vector<Result> results;
    for (const Tensor& tensor : tensors) {
      const Content content = tensor.size() > 0 ? block_of(tensor)->content : Content();
      results.push_back({tensor.dtype(), tensor.shape(), content});
    }
    if (index_.steps.try_emplace(key, results).first->second != results) return tensors;
    unfit_.erase(key);
    for (Block* block : unread) block->is_read = false;
    return tensors;
  }

  // Null unless the content is alive or in the file.
  std::shared_ptr<Block> find(const Content& content) {
    if (std::shared_ptr<Block> block = by_content_[content].lock()) return block;
    const auto stored = index_.offsets.find(content);
    if (!file_ || stored == index_.offsets.end()) return nullptr;
    std::shared_ptr<Block> block = add(content, file_->bytes().data() + stored->second, file_);
    charge_memory(content.size);
    block->charged = current_account();
    return block;
  }

  // Its pages read as zeros and take no memory, so a load that does read it comes to no harm.
  std::shared_ptr<Block> stand_in(const Content& content) {
    const size_t size = content.size;
    void* pages = mmap(nullptr, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) {
      fail(ErrorCode::limit_exceeded, "out of memory: no address space for ", size, " bytes");
    }
    std::shared_ptr<void> owner(pages, [size](void* start) { munmap(start, size); });
    std::shared_ptr<Block> block = add(content, static_cast<std::byte*>(pages), std::move(owner));
    block->is_stand_in = true;
    return block;
  }

  std::shared_ptr<Block> add(const Content& content, const std::byte* data,
                             std::shared_ptr<const void> owner) {
    auto block = std::make_shared<Block>(content, weak_from_this());
    block->data = data;
    block->owner = std::move(owner);
    by_content_[content] = by_address_[data] = in_order_.emplace_back(block);
    return block;
  }

  Draft* draft_ = nullptr;                  // In a first load.
  std::shared_ptr<const SealedFile> file_;  // In a later one.
  Index index_;
  std::set<Digest> unfit_;
  std::map<Content, std::weak_ptr<Block>> by_content_;
  std::map<const std::byte*, std::weak_ptr<Block>> by_address_;
  std::vector<std::weak_ptr<Block>> in_order_;
  std::exception_ptr failure_;
  bool is_in_step_ = false;
  bool has_read_stand_in_ = false;
};

Block::~Block() {
  if (const std::shared_ptr<Load::State> state = load.lock(); state && is_read) state->need(*this);
  if (charged) charged->refund(content.size);
}

bool is_active() noexcept { return current_load != nullptr && !current_load->is_in_step(); }

std::vector<Tensor> step(std::span<const Tensor> sources, std::string_view recipe,
                         const Make& make) {
  const auto is_large = [](const Tensor& source) {
    return block_of(source) != nullptr || source.byte_size() >= kLeastCachedBytes;
  };
  const bool is_cached = is_active() && std::ranges::all_of(sources, is_plain) &&
                         (sources.empty() || std::ranges::any_of(sources, is_large));
  return is_cached ? current_load->step(sources, recipe, make) : make();
}

Tensor read_step(std::string_view place, size_t size, const std::function<Tensor()>& read) {
  if (!is_active() || size < kLeastCachedBytes) return read();
  return current_load->step({}, place, [&] { return std::vector{read()}; }).at(0);
}

Tensor shared(const Tensor& tensor) {
  const bool stays =
      block_of(tensor) || !is_plain(tensor) || tensor.byte_size() < kLeastCachedBytes;
  return stays ? tensor : current_load->watched(tensor);
}

std::shared_ptr<const std::byte> shared(Bytes bytes, std::shared_ptr<const void> owner) {
  const std::shared_ptr<Block> block = current_load->block_for(bytes, std::move(owner));
  block->is_read = true;
  return {block, block->data};
}

Load::Load(Draft& draft)
    : state_(std::make_shared<State>(draft)), outer_(std::exchange(current_load, state_.get())) {}

Load::Load(std::shared_ptr<const SealedFile> file)
    : state_(std::make_shared<State>(std::move(file))),
      outer_(std::exchange(current_load, state_.get())) {}

Load::~Load() { current_load = outer_; }

void Load::finish_draft() { state_->finish_draft(); }

bool Load::needs_stand_in() const {
  state_->need_survivors();
  return state_->has_read_stand_in();
}

}  // namespace lowbit::cache
