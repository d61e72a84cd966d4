// Lets the process end well while a daemon thread is using the device.
//
// Once Python is finalizing, it ends any other thread that asks for the GIL with pthread_exit.
// PyTorch asks in a destructor at the end of every operator, and unwinding out of that calls
// std::terminate (https://github.com/python/cpython/issues/87135). Such a thread is made to sleep
// until the process ends instead, as Python 3.14 does. It holds no lock of libglia, since none is
// held while the GIL is asked for.
#include <unistd.h>

#include <cstdio>
#include <exception>
#include <thread>

#include "api/private.h"
#include "exports.h"

// NOLINTNEXTLINE(readability-identifier-naming): the interpreter that loads the shim supplies it
extern "C" GLIA_API int Py_IsInitialized();

// Called by the thread that is about to finalize Python. It also prints the errors in queued work
// that no read was left to raise.
extern "C" GLIA_API void glia_shim_prepare_for_exit() {
  while (glia_queue_take_unraised() != GLIA_OK) {
    (void)std::fprintf(stderr, "glia: queued work failed, and nothing read its result: %s\n",
                       glia_last_error());
  }
  static const std::thread::id finalizer = std::this_thread::get_id();
  static const std::terminate_handler previous = std::set_terminate([] {
    const bool is_ended_by_python = Py_IsInitialized() == 0 && !std::current_exception() &&
                                    std::this_thread::get_id() != finalizer;
    if (!is_ended_by_python) previous();
    for (;;) pause();
  });
}
