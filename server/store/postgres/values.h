#pragma once

#include <libpq-fe.h>

#include <cstdint>
#include <memory>
#include <string>

#include "absl/strings/string_view.h"

// Values on their way to and from PostgreSQL, in its binary format. Every column is a bigint or a
// bytea, so users' text is never parsed, and no encoding or collation touches it.
namespace stepwell::server::postgres {

// The numbers that pg_type gives these for good.
enum class Type : Oid { kBytes = 17, kInteger = 20, kBytesArray = 1001, kIntegerArray = 1016 };

// An array of one dimension. Its elements must be all of one type, and there must be some.
class Array {
 public:
  void Add(uint64_t integer);
  void Add(absl::string_view bytes);

 private:
  friend class Argument;
  void AddElement(Type type, absl::string_view bytes);

  Type element_type_ = Type::kBytes;
  uint32_t size_ = 0;
  std::string encoded_;
};

// Borrows bytes and arrays.
class Argument {
 public:
  Argument(uint64_t integer);
  Argument(const std::string& bytes) : type_(Type::kBytes), borrowed_(&bytes) {}
  Argument(const Array& array);

  Oid type() const { return static_cast<Oid>(type_); }
  const std::string& bytes() const { return borrowed_ == nullptr ? own_ : *borrowed_; }

 private:
  Type type_;
  const std::string* borrowed_ = nullptr;
  std::string own_;
};

class Rows {
 public:
  explicit Rows(PGresult* result = nullptr) : result_(result, PQclear) {}

  int size() const { return PQntuples(get()); }
  // Of any width. 0 if it is null.
  uint64_t Integer(int row, int column) const;
  absl::string_view Bytes(int row, int column) const;

  const PGresult* get() const { return result_.get(); }

 private:
  std::unique_ptr<PGresult, void (*)(PGresult*)> result_;
};

}  // namespace stepwell::server::postgres
