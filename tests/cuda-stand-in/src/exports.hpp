// What `kernel.rs` calls. It follows the source of the kernel `run`.

namespace stand_in {
struct Parameter { unsigned bytes; bool is_pointer; };
template <class V> constexpr Parameter parameter = {sizeof(V), false};
template <class V> constexpr Parameter parameter<V *> = {sizeof(V *), true};

template <class... V> void describe(void (*)(V...), void (*each)(void *, Parameter), void *list) {
    (each(list, parameter<V>), ...);
}

// Only in braces are arguments evaluated in order.
struct Call { template <class... V> Call(V... values) { run(values...); } };
template <class... V> void call(void (*)(V...), void **arguments) { Call{*(V *)*arguments++...}; }
}

extern "C" {
// The linker defines these, unless the kernel has no shared memory.
extern char __start_shared[] __attribute__((weak, visibility("hidden")));
extern char __stop_shared[] __attribute__((weak, visibility("hidden")));

void describe(void (*each)(void *, stand_in::Parameter), void *list) { stand_in::describe(run, each, list); }

void begin_group(unsigned group, void (*wait)()) {
    blockIdx.x = group;
    barrier = wait;
    if (__start_shared) __builtin_memset(__start_shared, 0xff, __stop_shared - __start_shared);
}

void choose_thread(unsigned thread) { threadIdx.x = thread; }

void call(void **arguments) { stand_in::call(run, arguments); }
}
