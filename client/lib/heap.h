// Owned arrays on malloc, since operator new would bring libstdc++ into a C program.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <memory>
#include <span>
#include <type_traits>
#include <utility>

namespace nicd::lib {

// Null when memory is short.
template <typename T, typename... Arguments>
T* New(const Arguments&... arguments) {
  static_assert(alignof(T) <= alignof(std::max_align_t));
  void* memory = malloc(sizeof(T));
  return memory == nullptr ? nullptr : std::construct_at(static_cast<T*>(memory), arguments...);
}

template <typename T>
void Delete(T* object) {
  std::destroy_at(object);
  free(object);
}

// A growing array of plain values.
template <typename T>
class List {
 public:
  static_assert(std::is_trivially_copyable_v<T>);

  List() = default;
  List(const List&) = delete;
  List& operator=(const List&) = delete;
  ~List() { free(data_); }

  // Makes room for `more`. Until that is used up, nothing else can fail.
  [[nodiscard]] bool Reserve(size_t more) {
    if (size_ + more <= capacity_) return true;
    // NOLINTNEXTLINE(bugprone-sizeof-expression): a list may hold pointers.
    void* const grown = reallocarray(data_, 2 * size_ + more, sizeof(T));
    if (grown == nullptr) return false;
    data_ = static_cast<T*>(grown);
    capacity_ = 2 * size_ + more;
    return true;
  }
  void Insert(T* at, std::span<const T> values) {
    std::copy_backward(at, end(), end() + values.size());
    std::ranges::copy(values, at);
    size_ += values.size();
  }
  void Erase(T* at) {
    std::copy(at + 1, end(), at);
    --size_;
  }
  void Clear() { size_ = 0; }

  size_t size() const { return size_; }
  T* begin() const { return data_; }
  T* end() const { return data_ + size_; }

 private:
  T* data_ = nullptr;
  size_t size_ = 0;
  size_t capacity_ = 0;
};

template <typename T>
class Array {
 public:
  Array() = default;
  Array(const Array&) = delete;
  Array& operator=(const Array&) = delete;
  ~Array() {
    std::destroy_n(data_, size_);
    free(data_);
  }

  // Once only. Trivial elements are zero, and their pages are not touched here.
  [[nodiscard]] bool Allocate(size_t size) {
    data_ = static_cast<T*>(calloc(size, sizeof(T)));
    if (data_ == nullptr) return false;
    std::uninitialized_default_construct_n(data_, size);
    size_ = size;
    return true;
  }

  size_t size() const { return size_; }
  T* begin() const { return data_; }
  T* end() const { return data_ + size_; }
  T& operator[](size_t index) const { return data_[index]; }

 private:
  T* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace nicd::lib
