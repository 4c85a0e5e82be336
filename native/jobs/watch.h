// Collects the paths that change below a directory, for src/files/watch/native-watch.ts. It needs inotify.
//
// A thread of its own empties the kernel's queue, and watches each new directory before it lists it. A write
// through a memory map raises no event, and one through a hard link raises none in this directory. So files that
// are open, and linked files without a watch of their own, are polled: each job compares their ctime with the last
// job's time.
#pragma once
#ifdef __linux__

#include <array>
#include <map>
#include <set>
#include <unordered_map>

#include "jobs/jobs.h"
#include "system/cursor.h"

struct inotify_event;

namespace varve {

class Watch {
 public:
  explicit Watch(Reader settings);
  Watch(const Watch&) = delete;
  ~Watch();

  // Handles the events so far, and answers with the paths that have changed since the last answer.
  std::string run(Job& job);

 private:
  // Behind: the deadline passed with events or directories left. Lost: changes were missed, and always will be.
  enum class State : uint8_t { Current, Behind, Lost };

  struct Polled {
    Time since;
    // As counted by the directory's watch and by the file's. The kernel merges an event into an equal one just
    // before it, which two watches prevent by taking turns.
    std::array<uint32_t, 2> opens = {};
    bool wasClosed = false;
    bool isPermanent = false;

    bool isOpen() const { return isPermanent || opens[0] > 0 || opens[1] > 0; }
  };

  void serve();
  State catchUp(const Deadline& deadline);
  bool readEvents();
  void handle(const inotify_event& event);
  void handleFileEvent(const std::string& path, uint32_t mask, bool isOwnWatch);
  int addWatch(const std::string& path, uint32_t mask);
  void addDirectory(const std::string& path);
  void addChild(int directory, int watch, const std::string& name);
  void addCreated(int watch, const std::string& name);
  Polled& polled(const std::string& path);
  void pollFiles(Time now);
  void mark(const std::string& path, bool isWhole);

  Descriptor root_;
  Boundaries boundaries_;
  Time lastPoll_;
  bool watchesFiles_;
  uint64_t maxWatches_;
  std::set<std::string> excluded_;
  Descriptor events_;
  Descriptor stop_;

  std::mutex mutex_;
  bool isLost_ = false;
  // By watch descriptor. A directory that has moved keeps its old path until the event of its arrival is handled.
  std::unordered_map<int, std::string> directories_;
  // The names of each file, as the watch of its directory and the name there. Some may be out of date.
  std::unordered_map<int, std::set<std::pair<int, std::string>>> files_;
  std::vector<std::string> unwatched_;
  // The inodes that were open before they were watched.
  std::set<uint64_t> openInodes_;
  std::map<std::string, Polled> polled_;
  // True if all below the path may have changed too, and false for a directory's own metadata.
  std::unordered_map<std::string, bool> changed_;
  std::vector<char> buffer_;
  std::thread thread_;
};

}  // namespace varve
#endif
