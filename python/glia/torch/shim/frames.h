// Finds the lines of Python that a call comes from.
//
// It runs no Python code: that could run a signal handler, whose exception PyTorch would swallow
// inside an observer, and with it the user's Ctrl-C.
#ifndef GLIA_SHIM_FRAMES_H
#define GLIA_SHIM_FRAMES_H

#include "api/trace.h"

namespace glia {

struct Frames {
  glia_site_t site{};
  const char *collective = "";  // the outermost function of torch.distributed below the site
};

// Takes the GIL, so no lock of libglia may be held. Empty on a thread that Python does not know.
Frames read_frames();

// pybind11's `what()` lists a Python error's frames, and ends the process if the name of a file
// among them is not UTF-8. This tells whether those of the calling thread are safe.
bool can_describe_python_errors();

}  // namespace glia

#endif
