#include "frames.h"

#include <string>
#include <string_view>
#include <unordered_map>

// The few functions of CPython that this needs, so that the shim builds without its headers. They
// have been the same since 3.9, and the interpreter that loads the shim supplies them.
extern "C" {
// NOLINTBEGIN(readability-identifier-naming)
GLIA_API void *PyGILState_GetThisThreadState();
GLIA_API int PyGILState_Ensure();
GLIA_API void PyGILState_Release(int state);
GLIA_API void *PyThreadState_GetFrame(void *thread);
GLIA_API void *PyFrame_GetBack(void *frame);
GLIA_API void *PyFrame_GetCode(void *frame);
GLIA_API int PyFrame_GetLineNumber(void *frame);
GLIA_API void *PyObject_GetAttrString(void *object, const char *name);
GLIA_API void *PyUnicode_EncodeFSDefault(void *text);
GLIA_API const char *PyUnicode_AsUTF8(void *text);
GLIA_API char *PyBytes_AsString(void *bytes);
GLIA_API void PyErr_Fetch(void **type, void **value, void **traceback);
GLIA_API void PyErr_Restore(void *type, void *value, void *traceback);
GLIA_API void PyErr_Clear();
GLIA_API void Py_DecRef(void *object);
// NOLINTEND(readability-identifier-naming)
}

namespace glia {
namespace {

constexpr size_t kMostCodes = 1 << 16;

struct Code {
  glia_owner_t owner = GLIA_OWNER_FRAMEWORK;
  const char *file = nullptr;
  std::string collective;
};

std::string text_attribute(void *object, const char *name) {
  void *text = PyObject_GetAttrString(object, name);
  void *bytes = text != nullptr ? PyUnicode_EncodeFSDefault(text) : nullptr;
  std::string result = bytes != nullptr ? PyBytes_AsString(bytes) : "";
  PyErr_Clear();
  Py_DecRef(bytes);
  Py_DecRef(text);
  return result;
}

// The table, which the GIL guards, keeps its code objects alive, so no address is used twice.
const Code &code_of(void *frame) {
  static auto *const codes = new std::unordered_map<void *, Code>;
  static const Code *const unknown = new Code;
  void *object = PyFrame_GetCode(frame);
  const auto found = codes->find(object);
  if (found != codes->end() || codes->size() == kMostCodes) {
    Py_DecRef(object);
    return found != codes->end() ? found->second : *unknown;
  }
  Code code;
  const std::string file = text_attribute(object, "co_filename");
  code.owner = glia_source_file(file.c_str(), &code.file);
  if (file.ends_with("/distributed_c10d.py")) code.collective = text_attribute(object, "co_name");
  return codes->emplace(object, std::move(code)).first->second;
}

void walk(void *thread, Frames &frames) {
  glia_site_t &site = frames.site;
  void *frame = PyThreadState_GetFrame(thread);
  while (frame != nullptr && site.file == nullptr) {
    const Code &code = code_of(frame);
    if (code.owner == GLIA_OWNER_USER) {
      site.file = code.file;
      site.line = PyFrame_GetLineNumber(frame);
    } else if (site.library_file == nullptr && code.owner == GLIA_OWNER_LIBRARY) {
      site.library_file = code.file;
      site.library_line = PyFrame_GetLineNumber(frame);
    } else if (site.library_file == nullptr && !code.collective.empty()) {
      frames.collective = code.collective.c_str();
    }
    void *back = site.file == nullptr ? PyFrame_GetBack(frame) : nullptr;
    Py_DecRef(frame);
    frame = back;
  }
  if (site.file == nullptr) site = {.file = site.library_file, .line = site.library_line};
}

template <typename Visit>
void with_python_thread(const Visit &visit) {
  void *thread = PyGILState_GetThisThreadState();
  if (thread == nullptr) return;
  const int state = PyGILState_Ensure();
  void *type = nullptr;
  void *value = nullptr;
  void *traceback = nullptr;
  PyErr_Fetch(&type, &value, &traceback);
  visit(thread);
  PyErr_Restore(type, value, traceback);
  PyGILState_Release(state);
}

}  // namespace

Frames read_frames() {
  Frames frames;
  with_python_thread([&](void *thread) { walk(thread, frames); });
  return frames;
}

bool can_describe_python_errors() {
  bool can = true;
  with_python_thread([&](void *thread) {
    for (void *frame = PyThreadState_GetFrame(thread); frame != nullptr;) {
      void *code = PyFrame_GetCode(frame);
      void *file = PyObject_GetAttrString(code, "co_filename");
      can = can && file != nullptr && PyUnicode_AsUTF8(file) != nullptr;
      PyErr_Clear();
      void *back = PyFrame_GetBack(frame);
      for (void *object : {file, code, frame}) Py_DecRef(object);
      frame = back;
    }
  });
  return can;
}

}  // namespace glia
