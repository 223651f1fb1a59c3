/* Registers a kernel that was compiled for the host under its own name. */
#ifndef SIM_REGISTRATION_HPP
#define SIM_REGISTRATION_HPP

#include "kernel.h"

#include <type_traits>
#include <utility>

/* An ordinary kernel dereferences its pointers, so it is given the host's view of them. */
template <class T>
T sim_argument(void *value)
{
    if constexpr (std::is_pointer_v<T>)
        return static_cast<T>(sim_access(*static_cast<uint64_t *>(value), 1, SIM_LOAD));
    else
        return *static_cast<std::remove_reference_t<T> *>(value);
}

template <auto FUNCTION, class = decltype(FUNCTION)>
struct SimRegistration;

template <auto FUNCTION, class... Parameters>
struct SimRegistration<FUNCTION, void (*)(Parameters...)> {
    sim_kernel_t kernel;

    explicit SimRegistration(const char *name, unsigned thread_bound = 0,
                             unsigned cluster_size = 1) noexcept
        // NOLINTNEXTLINE(bugprone-sizeof-expression): a kernel's parameter may be a pointer.
        : kernel{name,         run,    sizeof...(Parameters), {sizeof(Parameters)...}, thread_bound,
                 cluster_size, nullptr}
    {
        sim_register(&kernel);
    }

    template <size_t... INDEX>
    static void call(void **arguments, std::index_sequence<INDEX...> /* indices */)
    {
        FUNCTION(sim_argument<Parameters>(arguments[INDEX])...);
    }

    static void run(void **arguments)
    {
        call(arguments, std::index_sequence_for<Parameters...>{});
    }
};

#define SIM_REGISTER(name) static SimRegistration<name> name##_registration(#name)

#endif
