// Bindings that hash, compress and encode JavaScript buffers.
#include "format/codec.h"

#include "binding/binding.h"
#include "format/pages.h"

namespace varve {

namespace {

std::array<size_t, 3> fieldsOf(Step step) {
  return {step.pending, step.produced, step.consumed};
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
