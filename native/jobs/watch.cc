#ifdef __linux__
#include "jobs/watch.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <unistd.h>

namespace varve {

namespace {

constexpr uint32_t kFileEvents = IN_MODIFY | IN_ATTRIB | IN_OPEN | IN_CLOSE;
constexpr uint32_t kNameEvents = IN_CREATE | IN_DELETE | IN_MOVE;
constexpr size_t kBufferBytes = size_t{64} * 1024;
// Beyond this many paths, the whole directory is reported instead, which bounds memory.
constexpr size_t kMaxChanged = 50'000;
// The thread rests between rounds, so that a busy workspace does not pay for a wake-up with every event.
constexpr std::chrono::milliseconds kRound{20};
constexpr std::chrono::milliseconds kRest{1};

// inotify takes only paths. This one leads through the descriptor, so no symlink can redirect it.
std::string pathOf(int directory) {
  return "/proc/self/fd/" + std::to_string(directory);
}

}  // namespace

Watch::Watch(Reader settings)
    : root_(openDirectory(readDescriptor(settings), "")),
      boundaries_(Boundaries::read(settings)),
      lastPoll_(readTime(settings)),
      watchesFiles_(settings.flag()),
      maxWatches_(settings.uint()),
      excluded_(readPaths(settings)),
      events_(check(inotify_init1(IN_NONBLOCK | IN_CLOEXEC), "inotify_init")),
      stop_(check(eventfd(0, EFD_CLOEXEC), "eventfd")),
      buffer_(kBufferBytes),
      thread_([this] { serve(); }) {}

Watch::~Watch() {
  eventfd_write(*stop_, 1);
  thread_.join();
}

void Watch::serve() {
  std::array<pollfd, 2> waits{{{*stop_, POLLIN, 0}, {*events_, POLLIN, 0}}};
  for (State state = State::Current; state != State::Lost; std::this_thread::sleep_for(kRest)) {
    if (poll(waits.data(), waits.size(), state == State::Behind ? 0 : -1) > 0 && waits[0].revents != 0) return;
    const std::lock_guard lock(mutex_);
    state = catchUp(Deadline(kRound));
  }
}

std::string Watch::run(Job& job) {
  Reader& request = job.request;
  const Deadline deadline(request);
  const Time now = readTime(request);
  const std::lock_guard lock(mutex_);
  if (request.flag()) {
    for (uint64_t left = request.uint(); left > 0; left--) openInodes_.insert(request.wide());
    unwatched_.emplace_back();
  }
  while (!request.done()) {
    Polled& file = polled(std::string(request.sized()));
    file.since = std::min(file.since, readTime(request));
    file.isPermanent = true;
  }

  // A clock that was set back would hide writes from the comparison of times.
  if (now < lastPoll_) isLost_ = true;
  const State state = catchUp(deadline);
  Writer answer;
  answer.code(state);
  if (state != State::Current) return answer.take();
  pollFiles(now);
  for (const auto& [path, isWhole] : std::exchange(changed_, {})) answer.sized(path).flag(isWhole);
  return answer.take();
}

Watch::State Watch::catchUp(const Deadline& deadline) {
  try {
    // Events come first, since listing directories raises events too, and they would overflow the queue.
    while (!isLost_) {
      if (!readEvents()) {
        if (unwatched_.empty()) return State::Current;
        const std::string path = std::move(unwatched_.back());
        unwatched_.pop_back();
        addDirectory(path);
      }
      if (deadline.hasPassed()) return State::Behind;
    }
  } catch (const std::exception&) {
    isLost_ = true;
  }
  return State::Lost;
}

bool Watch::readEvents() {
  const ssize_t length = uninterrupted([&] { return read(*events_, buffer_.data(), buffer_.size()); });
  if (length < 0 && errno == EAGAIN) return false;
  for (size_t at = 0; at < static_cast<size_t>(check(length, "read"));) {
    // The kernel pads each name so that the next event is aligned.
    const auto& event = *reinterpret_cast<const inotify_event*>(&buffer_[at]);
    handle(event);
    at += sizeof event + event.len;
  }
  return true;
}

void Watch::handle(const inotify_event& event) {
  if ((event.mask & (IN_Q_OVERFLOW | IN_UNMOUNT)) != 0) isLost_ = true;
  if ((event.mask & IN_IGNORED) != 0) {
    directories_.erase(event.wd);
    files_.erase(event.wd);
  }
  if (const auto file = files_.find(event.wd); file != files_.end()) {
    for (const auto& [watch, name] : file->second) {
      const auto directory = directories_.find(watch);
      if (directory != directories_.end()) handleFileEvent(joinPath(directory->second, name), event.mask, true);
    }
  }
  // An event without a name is about the directory itself, and its parent gets that one too.
  const auto directory = directories_.find(event.wd);
  if (directory == directories_.end() || event.len == 0) return;

  const std::string name(&event.name[0]);
  const std::string path = joinPath(directory->second, name);
  if ((event.mask & kNameEvents) != 0) mark(path, true);
  if ((event.mask & (IN_CREATE | IN_MOVED_TO)) != 0) addCreated(event.wd, name);
  if ((event.mask & IN_ISDIR) == 0)
    handleFileEvent(path, event.mask, false);
  else if ((event.mask & (IN_ATTRIB | IN_MODIFY)) != 0)
    mark(path, false);
}

void Watch::handleFileEvent(const std::string& path, uint32_t mask, bool isOwnWatch) {
  if ((mask & (IN_MODIFY | IN_ATTRIB)) != 0) mark(path, true);
  if ((mask & (IN_OPEN | IN_CLOSE)) == 0) return;
  Polled& file = polled(path);
  uint32_t& opens = file.opens[isOwnWatch ? 1 : 0];
  opens = (mask & IN_OPEN) != 0 ? opens + 1 : std::max(opens, 1U) - 1;
  file.wasClosed = file.wasClosed || (mask & IN_CLOSE_WRITE) != 0;
  if (!file.isOpen() && !file.wasClosed) polled_.erase(path);
}

// An inode that is watched already keeps its watch descriptor.
int Watch::addWatch(const std::string& path, uint32_t mask) {
  if (directories_.size() + files_.size() >= maxWatches_) throw SystemError(ENOSPC, "inotify_add_watch");
  return inotify_add_watch(*events_, path.c_str(), mask | IN_MASK_ADD);
}

void Watch::addDirectory(const std::string& path) {
  Descriptor directory;
  try {
    directory = openDirectory(*root_, path);
  } catch (const SystemError& error) {
    // If it has moved, another event says where to.
    if (error.isGone()) return;
    throw;
  }
  const int watch = check(addWatch(pathOf(*directory), kFileEvents | kNameEvents), "inotify_add_watch");
  directories_[watch] = path;
  try {
    for (const Listed& child : list(*directory)) addChild(*directory, watch, child.name);
  } catch (const SystemError& error) {
    if (!error.isGone()) throw;
  }
}

void Watch::addCreated(int watch, const std::string& name) {
  try {
    addChild(*openDirectory(*root_, directories_.at(watch)), watch, name);
  } catch (const SystemError& error) {
    if (!error.isGone()) throw;
  }
}

void Watch::addChild(int directory, int watch, const std::string& name) {
  const auto stat = statAt(directory, name);
  if (!stat || boundaries_.include(*stat)) return;
  const auto path = [&] { return joinPath(directories_.at(watch), name); };
  if (stat->type == S_IFDIR) {
    if (!excluded_.contains(path())) unwatched_.push_back(path());
    return;
  }
  const int own = watchesFiles_ ? addWatch(pathOf(directory) + '/' + name, kFileEvents | IN_DONT_FOLLOW) : -1;
  if (own >= 0) files_[own].emplace(watch, name);
  const bool needsWatch = watchesFiles_ || stat->links > 1;
  if ((own < 0 && needsWatch) || openInodes_.contains(stat->identity.inode)) polled(path()).isPermanent = true;
}

Watch::Polled& Watch::polled(const std::string& path) {
  return polled_.try_emplace(path, Polled{lastPoll_}).first->second;
}

void Watch::pollFiles(Time now) {
  Cursor cursor(*root_);
  for (auto at = polled_.begin(); at != polled_.end();) {
    auto& [path, file] = *at;
    std::optional<Stat> stat;
    try {
      stat = statAt(cursor.at(parentOf(path)), std::string(nameOf(path)));
    } catch (const SystemError& error) {
      if (!error.isGone()) throw;
    }
    if (!stat || stat->ctime >= file.since) mark(path, true);
    file.since = now;
    file.wasClosed = false;
    at = stat && file.isOpen() ? std::next(at) : polled_.erase(at);
  }
  lastPoll_ = now;
}

void Watch::mark(const std::string& path, bool isWhole) {
  if (changed_.size() >= kMaxChanged) changed_ = {{"", true}};
  changed_[path] |= isWhole;
}

}  // namespace varve
#endif
