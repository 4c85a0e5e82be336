#include <system_error>

#include "binding/binding.h"

namespace varve {

Napi::Value errorFor(Napi::Env env, const std::exception_ptr& thrown) {
  const auto systemError = [&](int code, const char* call) {
    const auto* create = env.GetInstanceData<Napi::FunctionReference>();
    return create->Call({Napi::Number::New(env, code), Napi::String::New(env, call)});
  };
  try {
    std::rethrow_exception(thrown);
  } catch (const Napi::Error& error) {
    return error.Value();
  } catch (const SystemError& error) {
    return systemError(error.code, error.call);
  } catch (const std::bad_alloc&) {
    return systemError(ENOMEM, "malloc");
  } catch (const std::system_error& error) {
    return systemError(error.code().value(), "pthread_create");
  } catch (const std::exception& error) {
    return Napi::Error::New(env, error.what()).Value();
  }
}

std::string stringFrom(Napi::Value value) {
  size_t length = 0;
  if (napi_get_value_string_latin1(value.Env(), value, nullptr, 0, &length) != napi_ok)
    throw Napi::Error::New(value.Env());
  std::string bytes(length, '\0');
  napi_get_value_string_latin1(value.Env(), value, bytes.data(), length + 1, nullptr);
  return bytes;
}

Napi::Value toValue(Napi::Env env, Bytes bytes) {
  napi_value string = nullptr;
  if (napi_create_string_latin1(env, bytes.data(), bytes.size(), &string) != napi_ok) throw Napi::Error::New(env);
  return {env, string};
}

Memory memoryFrom(Napi::Value value) {
  void* data = nullptr;
  size_t length = 0;
  if (napi_get_buffer_info(value.Env(), value, &data, &length) != napi_ok) throw Napi::Error::New(value.Env());
  return {static_cast<char*>(data), length};
}

namespace {

Napi::Object initialize(Napi::Env /*env*/, Napi::Object object) {
  Exports exports(object);
  exports.add(
      "setErrorFactory", +[](Napi::Value create) {
        create.Env().SetInstanceData(new Napi::FunctionReference(Napi::Persistent(create.As<Napi::Function>())));
      });
  addFileCalls(exports);
  addCodecCalls(exports);
  addJobCalls(exports);
#ifdef __linux__
  addLinuxCalls(exports);
#endif
  return object;
}

}  // namespace

NODE_API_MODULE(varve, initialize)

}  // namespace varve
