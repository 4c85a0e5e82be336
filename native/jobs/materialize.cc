// Builds files, directories and symlinks in a staging directory, from packs or from another directory. It applies
// only metadata that needs no policy decision, and reports the remaining work to src/files/checkout/materialize.ts.
#include <fcntl.h>

#include <algorithm>
#include <list>

#include "format/entry.h"
#include "format/frame.h"
#include "jobs/copy.h"
#include "jobs/source.h"

namespace varve {

namespace {

// Reserve creates a directory, or a sparse file of the final size. In later jobs, Fill writes part of such a file,
// and Finish applies the metadata of either. Create builds an entry in one step, and Copy copies a source file.
enum class Action : uint8_t { Reserve, Fill, Finish, Create, Copy };
enum class Outcome : uint8_t { NeedsMetadata, NeedsContent, CopyNeedsMetadata, InUse, Failed };

struct Cancelled {};

struct FrameLocation {
  std::string pack;
  int64_t offset;
  size_t length;
};

// One thread's most recently used frames.
class FrameCache {
 public:
  explicit FrameCache(const std::vector<FrameLocation>& locations) : locations_(locations) {
    for (auto& [number, frame] : frames_) number = SIZE_MAX;
  }

  const Frame& get(size_t number) {
    constexpr size_t kCapacity = 4;
    auto found =
        std::find_if(frames_.begin(), frames_.end(), [&](const auto& each) { return each.first == number; });
    if (found == frames_.end()) {
      if (number >= locations_.size()) throw Malformed("a chunk is in no frame");
      if (frames_.size() < kCapacity) frames_.emplace_back();
      found = std::prev(frames_.end());
      found->first = SIZE_MAX;
      found->second.unpack(read(locations_[number]));
      found->first = number;
    }
    frames_.splice(frames_.begin(), frames_, found);
    return found->second;
  }

 private:
  Bytes read(const FrameLocation& location) {
    if (location.length > kFrameHeaderBytes + kMaxFrameBytes) throw Malformed("a frame is too long");
    stored_.resize(std::max(stored_.size(), location.length));
    try {
      const Descriptor pack(check(open(location.pack.c_str(), O_RDONLY | O_CLOEXEC), "open"));
      return {stored_.data(), readAt(*pack, Memory(stored_).first(location.length), location.offset)};
    } catch (const SystemError&) {
      throw Malformed("a frame cannot be read");
    }
  }

  const std::vector<FrameLocation>& locations_;
  // These buffers are reused across jobs, because page faults on new memory cost a tenth as much as the unpacking.
  static inline thread_local std::list<std::pair<size_t, Frame>> frames_;
  static inline thread_local std::vector<char> stored_;
};

// Returns false if some metadata is left for TypeScript to apply, or the system did not accept it. The file is then
// still writable by its owner.
bool setPlainMetadata(const Inode& inode, const Metadata& wanted) {
  if (!wanted.xattrs.empty() || (wanted.mode & (S_ISUID | S_ISGID)) != 0) return false;
  try {
    setMtime(inode, wanted.mtime);
    Stat stat = statOf(inode);
    if (stat.uid != wanted.uid || stat.gid != wanted.gid) {
      setOwner(inode, wanted.uid, wanted.gid);
      stat = statOf(inode);
    }
    if (stat.uid != wanted.uid || stat.gid != wanted.gid || stat.mtime != wanted.mtime) return false;
    if (stat.type == S_IFLNK || stat.mode == wanted.mode) return true;
    setMode(inode, wanted.mode);
    return statOf(inode).mode == wanted.mode;
  } catch (const SystemError&) {
    return false;
  }
}

// Creating a file with its final permissions, where that is safe, saves a chmod for most files.
uint32_t initialMode(uint32_t mode) {
  return (mode & 0777) | 0600;
}

// What the threads of one job share.
struct Context {
  Threads& threads;
  // The caller sets the first byte to cancel the job.
  Memory cancel;
  int staging;
  // A file up to this size stays leased while it is copied. A larger file would block its writers for too long.
  uint64_t maxLockedSize;
  std::optional<Source> source;
  std::vector<FrameLocation> frames;
  std::atomic<bool> hasFailed = false;

  void checkpoint() const {
    if (hasFailed || __atomic_load_n(cancel.data(), __ATOMIC_RELAXED) != 0) throw Cancelled();
  }
};

class Builder {
 public:
  explicit Builder(Context& context) : context_(context), staging_(context.staging), frames_(context.frames) {
    if (context.source) source_.emplace(*context.source);
  }

  void build(Reader items) {
    while (!items.done()) {
      context_.checkpoint();
      Item item{items.uint(),  items.code(Action::Copy), items.flag(),
                items.sized(), Entry::read(items),       items.sized()};
      try {
        buildItem(item);
      } catch (const SystemError& error) {
        writeError(report(item, Outcome::Failed), error);
        context_.hasFailed = true;
      }
    }
  }

  Bytes outcomes() const { return outcomes_.view(); }

 private:
  struct Item {
    uint64_t number;
    Action action;
    bool skipsMetadata;
    Bytes directory;
    Entry entry;
    Bytes pieces;
  };

  Writer& report(const Item& item, Outcome outcome) { return outcomes_.uint(item.number).code(outcome); }

  void finish(const Item& item, const Inode& inode) {
    if (item.skipsMetadata || !setPlainMetadata(inode, item.entry.metadata)) report(item, Outcome::NeedsMetadata);
  }

  void buildItem(const Item& item) {
    const int parent = staging_.at(item.directory);
    const std::string name(item.entry.name);
    if (item.action == Action::Copy) return copyFile(item, parent, name);
    if (item.entry.type == EntryType::File) return buildFile(item, parent, name);
    if (item.entry.type == EntryType::Symlink) {
      createSymlink(parent, name, std::string(item.entry.target));
      finish(item, {*openInode(parent, name), name});
    } else if (item.action == Action::Reserve) {
      createDirectory(parent, name, (item.entry.metadata.mode & 0755) | 0700);
    } else {
      finish(item, {*openDirectory(parent, name)});
    }
  }

  void buildFile(const Item& item, int parent, const std::string& name) {
    const bool isNew = item.action == Action::Create || item.action == Action::Reserve;
    const auto size = static_cast<int64_t>(item.entry.size);
    Descriptor file =
        isNew ? createFile(parent, name, initialMode(item.entry.metadata.mode)) : openFile(parent, name, O_WRONLY);
    const std::optional<int64_t> end = writePieces(*file, Reader(item.pieces));
    if (isNew && end != size) truncate(*file, size);
    if (!end) {
      report(item, Outcome::NeedsContent);
    } else if (item.action == Action::Create || item.action == Action::Finish) {
      finish(item, {*file});
    }
    file.close();
  }

  // Returns the offset at which the last piece ended, or nullopt if a chunk is damaged or gc has just moved it.
  std::optional<int64_t> writePieces(int file, Reader pieces) {
    int64_t end = 0;
    try {
      while (!pieces.done()) {
        context_.checkpoint();
        const int64_t offset = pieces.offset();
        const uint64_t length = pieces.uint();
        const Frame& frame = frames_.get(pieces.uint());
        const uint64_t slot = pieces.uint();
        const Bytes chunk = frame.object(slot, pieces.fixed(kHashBytes));
        if (chunk.size() != length) return std::nullopt;
        writeAt(file, chunk, offset);
        end = offset + static_cast<int64_t>(length);
      }
    } catch (const Malformed&) {
      return std::nullopt;
    }
    return end;
  }

  void copyFile(const Item& item, int parent, const std::string& name) {
    if (!source_ || !context_.source) throw Malformed("a copy has no source");
    auto opened = source_->open(item.directory, name);
    if (const auto* reason = std::get_if<NoFile>(&opened)) {
      if (*reason != NoFile::Gone) report(item, Outcome::InUse);
      return;
    }
    auto& from = std::get<SourceFile>(opened);
    const Stat stat = statOf({*from});
    const bool isSmall = stat.size <= context_.maxLockedSize;
    if (stat.type != S_IFREG || from.writers == Writers::Some ||
        context_.source->isRecent(stat, isSmall && from.writers == Writers::None)) {
      report(item, Outcome::InUse);
      return;
    }
    if (!isSmall) admitWriters(*from);
    Descriptor to = createCopy(parent, name, *from, stat);
    const Metadata metadata = Metadata::of(stat, xattrsOf({*from}));
    if (!fits(stat) || !setPlainMetadata({*to}, metadata)) metadata.write(report(item, Outcome::CopyNeedsMetadata));
    to.close();
    if (!isSmall) from.writers = lockOutWriters(*from);
    if (!sameVersion(statOf({*from}), stat)) report(item, Outcome::InUse);
  }

  // Uses reflinks until one fails, and plain copies from then on.
  Descriptor createCopy(int parent, const std::string& name, int from, const Stat& stat) {
    Descriptor to;
    if (mayClone_ && stat.size >= kMinCloneBytes) {
      std::tie(to, mayClone_) = createClone(parent, name, initialMode(stat.mode), from);
      if (mayClone_) return to;
    } else {
      to = createFile(parent, name, initialMode(stat.mode));
    }
    copyBytes(context_.threads, from, *to, static_cast<int64_t>(stat.size), [this] { context_.checkpoint(); });
    return to;
  }

  Context& context_;
  Cursor staging_;
  FrameCache frames_;
  std::optional<SourceCursor> source_;
  bool mayClone_ = true;
  Writer outcomes_;
};

}  // namespace

// The items come in groups. One thread builds all of a group, in order.
std::string materialize(Job& job) {
  Reader& request = job.request;
  if (job.first.empty()) throw Malformed("there is no byte to cancel with");
  Context context{job.threads, job.first, readDescriptor(request), request.uint(), {}, {}};
  if (request.flag()) context.source.emplace(request);
  for (uint64_t left = request.uint(); left > 0; left--) {
    context.frames.push_back({std::string(request.sized()), request.offset(), request.uint()});
  }
  std::vector<Bytes> groups;
  while (!request.done()) groups.push_back(request.sized());

  std::atomic<size_t> next = 0;
  std::mutex mutex;
  Writer outcomes;
  job.threads.together(groups.size(), [&] {
    Builder builder(context);
    try {
      for (size_t index = next++; index < groups.size(); index = next++) builder.build(Reader(groups[index]));
    } catch (const Cancelled&) {
      // The caller either cancelled the job itself, or finds the failure among the outcomes.
      next = groups.size();
    }
    const std::lock_guard lock(mutex);
    outcomes.fixed(builder.outcomes());
  });
  Writer answer;
  if (context.source) context.source->writeKept(answer);
  return answer.fixed(outcomes.view()).take();
}

}  // namespace varve
