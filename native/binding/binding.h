// Turns plain C++ functions into JavaScript ones. src/platform/native.ts has their types.
#pragma once

#include <napi.h>

#include <memory>
#include <utility>

#include "system/files.h"

namespace varve {

// The JavaScript error for an exception.
Napi::Value errorFor(Napi::Env env, const std::exception_ptr& thrown);

// Strings passed to and from JavaScript hold one byte in each character.
std::string stringFrom(Napi::Value value);
Napi::Value toValue(Napi::Env env, Bytes bytes);
Memory memoryFrom(Napi::Value value);

template <typename Type>
constexpr bool kIsHandle = false;
template <typename Type>
constexpr bool kIsHandle<std::shared_ptr<Type>> = true;

template <typename Type>
Type fromValue(Napi::Value value) {
  if constexpr (std::is_same_v<Type, Napi::Value>) {
    return value;
  } else if constexpr (std::is_same_v<Type, bool>) {
    return value.As<Napi::Boolean>().Value();
  } else if constexpr (std::is_integral_v<Type>) {
    return static_cast<Type>(value.As<Napi::Number>().Int64Value());
  } else if constexpr (std::is_same_v<Type, std::string>) {
    return stringFrom(value);
  } else if constexpr (std::is_same_v<Type, Memory>) {
    return memoryFrom(value);
  } else {
    static_assert(kIsHandle<Type>);
    return *value.As<Napi::External<Type>>().Data();
  }
}

template <typename Type>
Napi::Value toValue(Napi::Env env, Type value) {
  if constexpr (std::is_base_of_v<Napi::Value, Type>) {
    return value;
  } else if constexpr (std::is_same_v<Type, bool>) {
    return Napi::Boolean::New(env, value);
  } else if constexpr (std::is_arithmetic_v<Type> || std::is_enum_v<Type>) {
    return Napi::Number::New(env, static_cast<double>(value));
  } else if constexpr (std::is_same_v<Type, Descriptor>) {
    return Napi::Number::New(env, value.release());
  } else if constexpr (std::is_same_v<Type, std::string>) {
    return toValue(env, Bytes(value));
  } else if constexpr (kIsHandle<Type>) {
    return Napi::External<Type>::New(env, new Type(std::move(value)), [](Napi::Env, Type* held) { delete held; });
  } else {
    Napi::Array array = Napi::Array::New(env, value.size());
    for (uint32_t index = 0; index < value.size(); index++) array.Set(index, toValue(env, std::move(value[index])));
    return array;
  }
}

// The functions that the addon exports.
class Exports {
 public:
  explicit Exports(Napi::Object object) : object_(object) {}

  template <typename Result, typename... Arguments>
  void add(const char* name, Result (*function)(Arguments...)) {
    const auto call = [function](const Napi::CallbackInfo& info) -> Napi::Value {
      try {
        return invoke(function, info, std::index_sequence_for<Arguments...>());
      } catch (...) {
        throw Napi::Error(info.Env(), errorFor(info.Env(), std::current_exception()));
      }
    };
    object_.Set(name, Napi::Function::New(object_.Env(), call, name));
  }

 private:
  template <typename Result, typename... Arguments, size_t... Index>
  static Napi::Value invoke(Result (*function)(Arguments...), const Napi::CallbackInfo& info,
                            std::index_sequence<Index...> /*indices*/) {
    if constexpr (std::is_void_v<Result>) {
      function(fromValue<std::decay_t<Arguments>>(info[Index])...);
      return info.Env().Undefined();
    } else {
      return toValue(info.Env(), function(fromValue<std::decay_t<Arguments>>(info[Index])...));
    }
  }

  Napi::Object object_;
};

void addFileCalls(Exports& exports);
void addLinuxCalls(Exports& exports);
void addCodecCalls(Exports& exports);
void addJobCalls(Exports& exports);

// Fills a Float64Array with a stat's fields. Returns false if there is no stat.
bool fillStat(Memory into, const std::optional<Stat>& stat);

}  // namespace varve
