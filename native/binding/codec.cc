// Hashing, compression and chunking of bytes that JavaScript has.
#include "format/codec.h"

#include "binding/binding.h"
#include "format/chunker.h"
#include "format/pages.h"

namespace varve {

namespace {

std::array<size_t, 3> fieldsOf(Step step) {
  return {step.pending, step.produced, step.consumed};
}

// The length of each piece, negative for zeros, and then whether the chunker ends in zeros.
std::vector<double> cut(Memory bytes, bool inZeros, bool isLast) {
  Chunker chunker{inZeros};
  std::vector<Piece> pieces;
  chunker.feed(bytesOf(bytes), isLast, pieces);
  std::vector<double> lengths;
  lengths.reserve(pieces.size() + 1);
  for (const auto& [data, length] : pieces)
    lengths.push_back(static_cast<double>(length) * (data == nullptr ? -1 : 1));
  lengths.push_back(chunker.inZeros ? 1 : 0);
  return lengths;
}

std::vector<uint64_t> leavesOf(Memory into, Memory entries) {
  std::vector<uint64_t> numbers;
  for (const Leaf& leaf : writeLeaves(into, bytesOf(entries))) {
    numbers.insert(numbers.end(), {leaf.length, leaf.entries, leaf.files, leaf.bytes});
  }
  return numbers;
}

void indexRowsOf(Memory into, Memory hashes, Memory counts) {
  writeIndexRows(into, bytesOf(hashes), bytesOf(counts));
}

}  // namespace

void addCodecCalls(Exports& exports) {
  exports.add(
      "hash", +[](Memory bytes) { return std::string(bytesOf(sha256(bytesOf(bytes)))); });
  exports.add("cut", cut);
  exports.add("writeLeaves", leavesOf);
  exports.add("writeIndexRows", indexRowsOf);
  exports.add(
      "compress", +[](Memory into, Memory bytes, int level, int hashLog, int minMatch) {
        return compress(into, bytesOf(bytes), {level, hashLog, minMatch});
      });
  exports.add(
      "decompress", +[](Memory into, Memory bytes) { return decompress(into, bytesOf(bytes)); });
  exports.add(
      "createCompressor", +[] { return std::make_shared<Compressor>(); });
  exports.add(
      "compressStep", +[](const std::shared_ptr<Compressor>& stream, Memory into, Memory bytes, bool isLast) {
        return fieldsOf(stream->step(into, bytesOf(bytes), isLast));
      });
  exports.add(
      "createDecompressor", +[](int maxWindowLog) { return std::make_shared<Decompressor>(maxWindowLog); });
  exports.add(
      "decompressStep", +[](const std::shared_ptr<Decompressor>& stream, Memory into, Memory bytes) {
        return fieldsOf(stream->step(into, bytesOf(bytes)));
      });
}

}  // namespace varve
