// Reads, chunks and hashes files, and then compresses the chunks that the store lacks. Between the two steps, the
// bytes stay in the job's first buffer while src/store/packs/ingest.ts looks up the hashes.
#include <algorithm>

#include "format/chunker.h"
#include "format/entry.h"
#include "format/frame.h"
#include "format/listing.h"
#include "jobs/source.h"

namespace varve {

namespace {

// On the Linux sources, frames of 1 MiB store 7% less than frames of 256 KiB, and take a millisecond to unpack.
constexpr size_t kFrameBytes = size_t{1024} * 1024;

// The hash, offset and length of each chunk in one buffer.
class ChunkTable {
 public:
  explicit ChunkTable(Memory memory) : start_(memory.data()) {}

  void add(const Piece& piece, const Hash& hash) {
    rows_.fixed(bytesOf(hash)).uint(static_cast<uint64_t>(piece.data - start_)).uint(piece.length);
  }
  Bytes rows() const { return rows_.view(); }

 private:
  const char* start_;
  Writer rows_;
};

// Hashes the chunks on all threads. They must be in the job's first buffer.
std::vector<Hash> hashPieces(Job& job, const std::vector<Piece>& pieces, ChunkTable& table) {
  std::vector<Hash> hashes(pieces.size());
  job.threads.forEach(pieces.size(), [&](size_t index) {
    if (pieces[index].data != nullptr) hashes[index] = sha256({pieces[index].data, pieces[index].length});
  });
  for (size_t index = 0; index < pieces.size(); index++) {
    if (pieces[index].data != nullptr) table.add(pieces[index], hashes[index]);
  }
  return hashes;
}

void writeExtents(Writer& writer, std::span<const Piece> pieces, std::span<const Hash> hashes) {
  writer.uint(pieces.size());
  for (size_t index = 0; index < pieces.size(); index++) {
    writer.uint(pieces[index].length).sized(pieces[index].data == nullptr ? Bytes() : bytesOf(hashes[index]));
  }
}

// Extra information about a file, sent with or instead of its entry. The order matches NOTES in
// src/files/capture/read.ts. Unread leaves the file for TypeScript to read, and Listed carries the metadata and
// extents of a file that `writePlainFile` cannot encode.
enum class Note : uint8_t { Gone, Replaced, Changed, Recent, Unread, Listed, Failed };

class FileReader {
 public:
  FileReader(Source& source, Memory memory, uint64_t maxSize)
      : source_(source), cursor_(source), free_(memory), maxSize_(maxSize), table_(memory) {}

  // False after a failure, which ends the job.
  bool readDirectory(Bytes directory, Bytes listing, Writer& answer) {
    bool succeeded = true;
    for (Reader reader(listing); succeeded && !reader.done();) {
      const Child child = Child::read(reader);
      try {
        readFile(directory, child);
      } catch (const SystemError& error) {
        writeError(note(child, Note::Failed), error);
        succeeded = false;
      }
    }
    answer.sized(entries_.view()).sized(notes_.view());
    entries_.clear();
    notes_.clear();
    return succeeded;
  }

  Bytes chunks() const { return table_.rows(); }

 private:
  struct Loaded {
    Stat stat;
    Metadata metadata;
    bool hasNoWriters;
  };

  Writer& note(const Child& child, Note kind) { return notes_.sized(child.name).code(kind); }

  // Reads a file into the unused part of the buffer. The file is closed before it is hashed, to release its lease
  // early.
  std::variant<Loaded, Note> load(Bytes directory, Bytes name) {
    const auto opened = cursor_.open(directory, std::string(name));
    if (const auto* reason = std::get_if<NoFile>(&opened)) {
      return *reason == NoFile::Gone ? Note::Gone : *reason == NoFile::Replaced ? Note::Replaced : Note::Unread;
    }
    const auto& file = std::get<SourceFile>(opened);
    const Stat stat = statOf({*file});
    if (stat.type != S_IFREG) return Note::Replaced;
    if (file.writers == Writers::Some || !fits(stat) || stat.size > std::min<uint64_t>(maxSize_, free_.size())) {
      return Note::Unread;
    }
    const size_t length = readAt(*file, free_.first(stat.size), 0);
    Metadata metadata = Metadata::of(stat, xattrsOf({*file}));
    if (length != stat.size || !sameVersion(statOf({*file}), stat)) return Note::Unread;
    // Limits the size of the answer, since tmpfs allows any amount of xattrs.
    size_t xattrBytes = 0;
    for (const auto& [key, value] : metadata.xattrs) xattrBytes += key.size() + value.size();
    if (xattrBytes_ + xattrBytes > maxSize_) return Note::Unread;
    xattrBytes_ += xattrBytes;
    return Loaded{stat, std::move(metadata), file.writers == Writers::None};
  }

  void readFile(Bytes directory, const Child& scanned) {
    const auto loaded = load(directory, scanned.name);
    if (const auto* reason = std::get_if<Note>(&loaded)) {
      note(scanned, *reason);
      return;
    }
    const auto& [stat, metadata, hasNoWriters] = std::get<Loaded>(loaded);
    pieces_.clear();
    Chunker().feed(bytesOf(free_.first(stat.size)), true, pieces_);
    free_ = free_.subspan(stat.size);
    hashes_.resize(pieces_.size());
    for (size_t index = 0; index < pieces_.size(); index++) {
      if (pieces_[index].data == nullptr) continue;
      hashes_[index] = sha256({pieces_[index].data, pieces_[index].length});
      table_.add(pieces_[index], hashes_[index]);
    }
    if (metadata.xattrs.empty() && (pieces_.empty() || (pieces_.size() == 1 && pieces_[0].data != nullptr))) {
      writePlainFile(entries_, scanned.name, stat, pieces_.empty() ? Bytes() : bytesOf(hashes_[0]));
    } else {
      metadata.write(note(scanned, Note::Listed));
      writeExtents(notes_, pieces_, hashes_);
    }
    if (stat.size != scanned.size || Version(stat).bytes() != scanned.version) {
      note(scanned, Note::Changed);
    } else if (source_.isRecent(stat, hasNoWriters)) {
      note(scanned, Note::Recent);
    }
  }

  const Source& source_;
  SourceCursor cursor_;
  Memory free_;
  uint64_t maxSize_;
  size_t xattrBytes_ = 0;
  ChunkTable table_;
  Writer entries_;
  Writer notes_;
  std::vector<Piece> pieces_;
  std::vector<Hash> hashes_;
};

// How far a large file has been read. `offset` is always at a chunk boundary.
struct Position {
  int64_t offset;
  // Where reading stops: the size at the start, or less if the file turned out shorter.
  int64_t end;
  Chunker chunker;
  // The cached offset of the next long hole. On tmpfs, the search takes time proportional to the data before the
  // hole.
  int64_t holeAt;
};

constexpr auto kMinHole = static_cast<int64_t>(kMinZeroRun);

int64_t endOfHole(int file, int64_t offset) {
  return std::min(nextData(file, offset), static_cast<int64_t>(statOf({file}).size));
}

// Where the next hole starts that is sure to end a chunk, or `end`.
int64_t nextLongHole(int file, int64_t from, int64_t end) {
  for (int64_t at = nextHole(file, from); at <= end - kMinHole;) {
    const int64_t after = endOfHole(file, at);
    if (after - at >= kMinHole) return at;
    at = nextHole(file, std::max(after, at + 1));
  }
  return end;
}

// Reads and chunks the next part of a file, until the buffer is full. Holes are not read.
std::vector<Piece> cutSegment(int file, Position& position, Memory free) {
  auto& [offset, end, chunker, holeAt] = position;
  std::vector<Piece> pieces;
  while (offset < end && (free.size() >= 2 * kLookahead || end - offset <= static_cast<int64_t>(free.size()))) {
    if (const int64_t hole = chunker.inZeros ? std::min(endOfHole(file, offset), end) - offset : 0; hole > 0) {
      pieces.push_back({nullptr, static_cast<uint64_t>(hole)});
      offset += hole;
    }
    if (holeAt < offset) holeAt = nextLongHole(file, offset, end);
    const int64_t room = std::min(static_cast<int64_t>(free.size()), end - offset);
    const int64_t wanted = holeAt - offset + kMinHole <= room ? holeAt - offset : room;
    auto length = static_cast<int64_t>(readAt(file, free.first(wanted), offset));
    if (length < wanted) end = offset + length;
    // The first zeros of a hole decide all cuts before it.
    const bool meetsHole = length == wanted && wanted < room;
    if (meetsHole) {
      std::fill_n(free.begin() + length, kMinHole, 0);
      length += kMinHole;
    }
    const size_t used = chunker.feed(bytesOf(free.first(length)), meetsHole || offset + length == end, pieces);
    offset += static_cast<int64_t>(used);
    free = free.subspan(used);
  }
  return pieces;
}

// Splits chunks into frames of equal length, so that a batch does not end in a short one, which compresses badly.
std::vector<std::span<const Chunk>> splitEvenly(std::span<const Chunk> chunks) {
  const size_t total = frameBound(chunks);
  const size_t target = total / std::max<size_t>(1, (total + kFrameBytes / 2) / kFrameBytes);
  std::vector<std::span<const Chunk>> frames;
  size_t first = 0;
  size_t length = 0;
  for (size_t next = 1; next <= chunks.size(); next++) {
    length += chunks[next - 1].bytes.size() + sizeof(uint32_t);
    if (next < chunks.size() && length < target * (frames.size() + 1) && next - first < UINT16_MAX) continue;
    frames.push_back(chunks.subspan(first, next - first));
    first = next;
  }
  return frames;
}

}  // namespace

// Reads small files that nobody is writing, directory by directory.
std::string readFiles(Job& job) {
  Source source(job.request);
  Writer directories;
  FileReader reader(source, job.first, job.request.uint());
  for (bool succeeded = true; succeeded && !job.request.done();) {
    const Bytes directory = job.request.sized();
    succeeded = reader.readDirectory(directory, job.request.sized(), directories);
  }
  Writer answer;
  source.writeKept(answer);
  return answer.sized(reader.chunks()).fixed(directories.view()).take();
}

// Reads the next part of an open file, and hashes it on all threads.
std::string readSegment(Job& job) {
  Reader& request = job.request;
  const int file = readDescriptor(request);
  Position position{request.offset(), request.offset(), {request.flag()}, request.offset() - 1};
  const std::vector<Piece> pieces = cutSegment(file, position, job.first);
  ChunkTable table(job.first);
  const std::vector<Hash> hashes = hashPieces(job, pieces, table);
  Writer answer;
  answer.sized(table.rows()).uint(position.offset).uint(position.end).flag(position.chunker.inZeros);
  answer.uint(std::min<uint64_t>(position.holeAt + 1, kMaxUint));
  writeExtents(answer, pieces, hashes);
  return answer.take();
}

// Chunks files, or parts of files, that the caller has put end to end in the first buffer.
std::string cutBytes(Job& job) {
  struct Segment {
    size_t used;
    bool inZeros;
    // The index just past this segment's last piece in `pieces`.
    size_t end;
  };
  std::vector<Segment> segments;
  std::vector<Piece> pieces;
  for (Reader memory(bytesOf(job.first)); !job.request.done();) {
    const Bytes bytes = memory.fixed(job.request.uint());
    Chunker chunker{job.request.flag()};
    const size_t used = chunker.feed(bytes, job.request.flag(), pieces);
    segments.push_back({used, chunker.inZeros, pieces.size()});
  }
  ChunkTable table(job.first);
  const std::vector<Hash> hashes = hashPieces(job, pieces, table);
  Writer answer;
  answer.sized(table.rows());
  size_t start = 0;
  for (const auto& [used, inZeros, end] : segments) {
    answer.uint(used).flag(inZeros);
    writeExtents(answer, std::span(pieces).subspan(start, end - start), std::span(hashes).subspan(start));
    start = end;
  }
  return answer.take();
}

// Compresses the flagged rows of a chunk table into frames in the second buffer.
std::string packChunks(Job& job) {
  Reader& request = job.request;
  const auto parameter = [&] { return static_cast<int>(request.uint(INT8_MAX)); };
  const Effort effort{parameter(), parameter(), parameter()};
  std::vector<Chunk> chunks;
  for (Reader table(request.sized()); !table.done();) {
    const Bytes hash = table.fixed(kHashBytes);
    Reader memory(bytesOf(job.first));
    memory.fixed(table.uint());
    const Bytes bytes = memory.fixed(table.uint(kMaxChunk));
    if (request.flag()) chunks.push_back({hash, bytes});
  }
  const auto groups = splitEvenly(chunks);
  std::vector<size_t> offsets{0};
  for (const auto group : groups) offsets.push_back(offsets.back() + frameBound(group));
  if (offsets.back() > job.second.size()) throw Malformed("the frames do not fit");
  std::vector<EncodedFrame> frames(groups.size());
  job.threads.forEach(groups.size(), [&](size_t index) {
    frames[index] = writeFrame(job.second.subspan(offsets[index]), groups[index], effort);
  });
  Writer answer;
  for (size_t index = 0; index < frames.size(); index++) {
    const EncodedFrame& frame = frames[index];
    answer.uint(offsets[index]).uint(frame.length).fixed(bytesOf(frame.checksum)).sized(frame.contents);
  }
  return answer.take();
}

}  // namespace varve
