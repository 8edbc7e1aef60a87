// wavelift for C++17: handles that free themselves, and short ways to call any function of wavelift.h.
//
//     auto shader = wavelift::create(wavelift_shader_analyse, &source);       // Owns the new object.
//     auto reflection = wavelift::get(wavelift_module_reflection, module);    // Gives the struct that it fills.
//     wavelift::call(wavelift_memory_unmap, memory, address);
//
// An argument may be a handle. A failure throws wavelift::Error. Without exceptions there are only the handles and
// `sized`.

#ifndef WAVELIFT_HPP
#define WAVELIFT_HPP

#include "wavelift.h"

#include <cstddef>
#include <memory>
#include <stdexcept>
#include <string>
#include <tuple>
#include <type_traits>
#include <vector>

namespace wavelift {

struct Free {
    void operator()(WaveliftAssembly *object) const { wavelift_assembly_free(object); }
    void operator()(WaveliftCache *object) const { wavelift_cache_free(object); }
    void operator()(WaveliftCancel *object) const { wavelift_cancel_free(object); }
    void operator()(WaveliftFeatureChain *object) const { wavelift_feature_chain_free(object); }
    void operator()(WaveliftFixedFunction *object) const { wavelift_fixed_function_free(object); }
    void operator()(WaveliftImageLayout *object) const { wavelift_image_layout_free(object); }
    void operator()(WaveliftMemory *object) const { wavelift_memory_free(object); }
    void operator()(const WaveliftModule *object) const { wavelift_module_free(object); }
    void operator()(const WaveliftPlan *object) const { wavelift_plan_free(object); }
    void operator()(WaveliftProfile *object) const { wavelift_profile_free(object); }
    void operator()(WaveliftProgram *object) const { wavelift_program_free(object); }
    void operator()(WaveliftRecording *object) const { wavelift_recording_free(object); }
    void operator()(WaveliftResolved *object) const { wavelift_resolved_free(object); }
    void operator()(WaveliftShader *object) const { wavelift_shader_free(object); }
};

template <class T> using Handle = std::unique_ptr<T, Free>;

// A zeroed struct that starts with its own size.
template <class T> T sized() {
    T value{};
    value.size = sizeof value;
    return value;
}

#if defined(__cpp_exceptions) || defined(_CPPUNWIND)

class Error : public std::runtime_error {
public:
    explicit Error(const WaveliftError &error) : std::runtime_error(error.message), status(error.status), pc(error.pc) {}

    WaveliftStatus status;
    // The byte offset of the guest instruction that it is about, or WAVELIFT_NO_PC.
    uint32_t pc;
};

inline void check(WaveliftStatus status) {
    if (status != WAVELIFT_OK) {
        throw Error(wavelift_last_error());
    }
}

namespace detail {

template <class T> const T &raw(const T &argument) { return argument; }
template <class T> T *raw(const Handle<T> &handle) { return handle.get(); }

// What a function's parameter points to, counted back from its last.
template <size_t Back, class... Parameters>
using Pointee = std::remove_pointer_t<std::tuple_element_t<sizeof...(Parameters) - 1 - Back, std::tuple<Parameters...>>>;

template <class T, class = void> constexpr bool kIsSized = false;
template <class T> constexpr bool kIsSized<T, std::void_t<decltype(T::size)>> = offsetof(T, size) == 0;

} // namespace detail

template <class... Parameters, class... Arguments>
void call(WaveliftStatus (*function)(Parameters...), const Arguments &...arguments) {
    check(function(detail::raw(arguments)...));
}

// Calls a function whose last argument receives a value, and gives that.
template <class... Parameters, class... Arguments>
auto get(WaveliftStatus (*function)(Parameters...), const Arguments &...arguments) {
    using Value = detail::Pointee<0, Parameters...>;
    Value value{};
    if constexpr (detail::kIsSized<Value>) {
        value.size = sizeof value;
    }
    wavelift::call(function, arguments..., &value);
    return value;
}

// Calls a function whose last argument receives a new object, and owns that.
template <class... Parameters, class... Arguments>
auto create(WaveliftStatus (*function)(Parameters...), const Arguments &...arguments) {
    auto *object = wavelift::get(function, arguments...);
    return Handle<std::remove_pointer_t<decltype(object)>>(object);
}

// Calls a function that ends in an array, its `capacity` and a `length`, and gives all of the array.
template <class... Parameters, class... Arguments>
auto list(WaveliftStatus (*function)(Parameters...), const Arguments &...arguments) {
    std::vector<detail::Pointee<2, Parameters...>> items(wavelift::get(function, arguments..., nullptr, size_t{0}));
    wavelift::get(function, arguments..., items.data(), items.size());
    return items;
}

// The same for a function that gives text.
template <class... Parameters, class... Arguments>
std::string text(WaveliftStatus (*function)(Parameters...), const Arguments &...arguments) {
    return wavelift::list(function, arguments...).data();
}

#endif

} // namespace wavelift

#endif
