// Vendors' libraries, opened on first use so that one build serves machines with and without them.
#pragma once

#include <string>
#include <vector>

namespace sampan {

/// Never closed.
class Library {
 public:
  /// The file that `variable` names, if it is set; else the first of `files` that can be opened.
  /// Throws if there is none.
  Library(const char* variable, const std::vector<std::string>& files);

  /// Throws if the library lacks it.
  template <class Function>
  void find(Function*& function, const char* name) const {
    function = reinterpret_cast<Function*>(symbol(name));
  }

  /// Opens a file in the same folder, if it is there, so that the library finds it by its name.
  void open_neighbour(const std::string& name) const;

 private:
  void* symbol(const char* name) const;

  std::string file_;
  void* handle_ = nullptr;
};

}  // namespace sampan
