#include "format/codec.h"

#include <common/xxhash.h>
#include <zstd_errors.h>

#include <new>

// Declared here, so that the build needs no headers of Node.js. Unlike OpenSSL's EVP calls, these take no lock, and
// use no global state that the exit of the process could free under a running thread.
extern "C" {
int SHA256_Init(void* context);
int SHA256_Update(void* context, const void* bytes, size_t length);
int SHA256_Final(void* hash, void* context);
}

namespace varve {

namespace {

size_t checkZstd(size_t result) {
  if (ZSTD_isError(result) == 0) return result;
  if (ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation) throw std::bad_alloc();
  throw Malformed(ZSTD_getErrorName(result));
}

template <typename Context>
std::unique_ptr<Context, size_t (*)(Context*)> own(Context* context, size_t (*free)(Context*)) {
  if (context == nullptr) throw std::bad_alloc();
  return {context, free};
}

}  // namespace

Hash sha256(Bytes bytes) {
  // SHA256_CTX has 112 bytes.
  std::array<uint64_t, 32> context;
  Hash hash;
  SHA256_Init(context.data());
  SHA256_Update(context.data(), bytes.data(), bytes.size());
  SHA256_Final(hash.data(), context.data());
  return hash;
}

uint64_t checksum(Bytes bytes) {
  return XXH64(bytes.data(), bytes.size(), 0);
}

size_t compress(Memory into, Bytes bytes, Effort effort) {
  thread_local const auto context = own(ZSTD_createCCtx(), ZSTD_freeCCtx);
  checkZstd(ZSTD_CCtx_reset(context.get(), ZSTD_reset_session_only));
  checkZstd(ZSTD_CCtx_setParameter(context.get(), ZSTD_c_compressionLevel, effort.level));
  checkZstd(ZSTD_CCtx_setParameter(context.get(), ZSTD_c_hashLog, effort.hashLog));
  checkZstd(ZSTD_CCtx_setParameter(context.get(), ZSTD_c_minMatch, effort.minMatch));
  const size_t result = ZSTD_compress2(context.get(), into.data(), into.size(), bytes.data(), bytes.size());
  return ZSTD_getErrorCode(result) == ZSTD_error_dstSize_tooSmall ? 0 : checkZstd(result);
}

size_t decompress(Memory into, Bytes bytes) {
  thread_local const auto context = own(ZSTD_createDCtx(), ZSTD_freeDCtx);
  return checkZstd(ZSTD_decompressDCtx(context.get(), into.data(), into.size(), bytes.data(), bytes.size()));
}

Compressor::Compressor() : context_(own(ZSTD_createCCtx(), ZSTD_freeCCtx)) {
  checkZstd(ZSTD_CCtx_setParameter(context_.get(), ZSTD_c_checksumFlag, 1));
}

Step Compressor::step(Memory into, Bytes bytes, bool isLast) {
  ZSTD_outBuffer output{into.data(), into.size(), 0};
  ZSTD_inBuffer input{bytes.data(), bytes.size(), 0};
  const size_t pending =
      ZSTD_compressStream2(context_.get(), &output, &input, isLast ? ZSTD_e_end : ZSTD_e_continue);
  return {checkZstd(pending), output.pos, input.pos};
}

Decompressor::Decompressor(int maxWindowLog) : context_(own(ZSTD_createDCtx(), ZSTD_freeDCtx)) {
  checkZstd(ZSTD_DCtx_setParameter(context_.get(), ZSTD_d_windowLogMax, maxWindowLog));
}

Step Decompressor::step(Memory into, Bytes bytes) {
  ZSTD_outBuffer output{into.data(), into.size(), 0};
  ZSTD_inBuffer input{bytes.data(), bytes.size(), 0};
  const size_t pending = ZSTD_decompressStream(context_.get(), &output, &input);
  return {checkZstd(pending), output.pos, input.pos};
}

}  // namespace varve
