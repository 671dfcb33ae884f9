#include "cache/loading.h"

#include <optional>
#include <utility>

#include "base/error.h"
#include "base/memory_account.h"
#include "cache/build_name.h"
#include "cache/file_digest.h"
#include "cache/steps.h"

namespace lowbit::cache {
namespace {

using Outcome = WeightCacheReport::Outcome;
using LoadModel = std::function<std::shared_ptr<void>()>;

constexpr uint64_t kDefaultLimit = uint64_t{32} << 30;

// A model as it was at one time.
class Version {
 public:
  Version(const Request& request, const Folder& folder, std::chrono::seconds least_age) {
    std::string description;
    const auto add_file = [&](const std::filesystem::path& path) {
      const InputFile file(path);
      description += digest_of_file(file, folder, least_age).hex();
      stamps_.emplace_back(path, file.stamp());
    };
    if (const auto* path = std::get_if<std::filesystem::path>(&request.model)) {
      add_file(*path);
    } else {
      description = digest_in_pieces(std::get<1>(request.model), folder.executor()).hex();
    }
    const Dependencies dependencies = request.dependencies();
    for (const std::filesystem::path& path : dependencies.files) {
      description += ',';
      if (!path.empty()) add_file(path);
    }
    key_ = digest_of(text(description, ";", build_name(), ";", dependencies.settings));
  }

  Digest key() const { return key_; }
  void check_unchanged() const {
    for (const auto& [path, stamp] : stamps_) stamp.check(path);
  }

 private:
  Digest key_;
  std::vector<std::pair<std::filesystem::path, FileStamp>> stamps_;
};

// A model that may yet be thrown away. Its own account then gives back what it charged for good.
class Attempt {
 public:
  Attempt() = default;
  Attempt(const Attempt&) = delete;
  Attempt& operator=(const Attempt&) = delete;
  ~Attempt() { discard(); }

  void run(const LoadModel& load_model) {
    discard();
    account_ = std::make_shared<MemoryAccount>(current_account());
    const ChargeTo charged(account_);
    model_ = load_model();
  }
  void discard() {
    model_.reset();
    if (account_) std::exchange(account_, nullptr)->close();
  }
  /// Null if there is none.
  std::shared_ptr<void> keep() {
    if (!model_) discard();
    account_.reset();
    return std::move(model_);
  }

 private:
  std::shared_ptr<MemoryAccount> account_;
  std::shared_ptr<void> model_;
};

class Loader {
 public:
  Loader(const Request& request, const LoadModel& load_model, Attempt& own)
      : request_(request),
        load_model_(load_model),
        own_(own),
        folder_(request.folder, request.executor),
        version_(request, folder_, kUsuallyOnDisk) {}

  Loaded load() {
    // Each round but the last has waited for another process, which failed.
    constexpr int kMostRounds = 4;
    for (int round = 0; round < kMostRounds; ++round) {
      if (std::optional<Loaded> found = map(Outcome::found)) return *std::move(found);
      std::unique_ptr<Draft> draft = folder_.begin(version_.key(), Folder::kWeights);
      if (!draft) continue;
      // Another process may have finished just before the draft began.
      if (std::optional<Loaded> found = map(Outcome::found)) return *std::move(found);
      write(*draft);
      draft.reset();
      folder_.trim(request_.limit > 0 ? request_.limit : kDefaultLimit, version_.key());
      // Loading once more lets this process share the weights too.
      own_.discard();
      if (std::optional<Loaded> written = map(Outcome::written)) return *std::move(written);
      fail(ErrorCode::io, "the file that was just written could not be used");
    }
    fail(ErrorCode::io, "other processes keep failing to write the file");
  }

 private:
  // The system writes a file back within about half of this.
  static constexpr std::chrono::seconds kUsuallyOnDisk{60};

  // Absent if the folder has no file that serves.
  std::optional<Loaded> map(Outcome outcome) {
    const Folder::Found found = folder_.find(version_.key(), Folder::kWeights);
    if (!found.file) return {};
    Attempt attempt;
    try {
      const Load load(found.file);
      attempt.run(load_model_);
      if (load.needs_stand_in()) return {};
    } catch (const Error& error) {
      // The model did load once, so any other error is the file's fault.
      if (error.code() == ErrorCode::limit_exceeded) throw;
      return {};
    }
    version_.check_unchanged();
    return Loaded{attempt.keep(), {outcome, found.path}};
  }

  void write(Draft& draft) {
    {
      Load load(draft);
      own_.run(load_model_);
      load.finish_draft();
    }
    // What was read since the key was made must be what the key says.
    const bool is_same = Version(request_, folder_, {}).key() == version_.key();
    version_.check_unchanged();
    if (!is_same) fail(ErrorCode::io, "the model changed while it was being read");
    draft.publish(version_.key());
  }

  const Request& request_;
  const LoadModel& load_model_;
  Attempt& own_;  // The first load, whose weights are its own.
  Folder folder_;
  Version version_;
};

}  // namespace

Loaded load(const Request& request, const LoadModel& load_model) {
  if (request.folder.empty()) return {load_model()};
  Attempt own;
  WeightCacheReport report = {Outcome::unused};
  try {
    return Loader(request, load_model, own).load();
  } catch (const std::exception& error) {
    report.problem = error.what();
  }
  // If the model is at fault, this says so in the usual words.
  std::shared_ptr<void> model = own.keep();
  return {model ? std::move(model) : load_model(), std::move(report)};
}

}  // namespace lowbit::cache
