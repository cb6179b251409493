#include "server/store/postgres/values.h"

#include <endian.h>

#include <array>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "server/store/seal.h"

namespace stepwell::server::postgres {

void Array::Add(uint64_t integer) { AddElement(Type::kInteger, BytesOf(htobe64(integer))); }
void Array::Add(absl::string_view bytes) { AddElement(Type::kBytes, bytes); }

void Array::AddElement(Type type, absl::string_view bytes) {
  element_type_ = type;
  // Dimensions, whether there are nulls, the elements' type, their number and the first index.
  const std::array<uint32_t, 5> header = {htobe32(1), 0, htobe32(static_cast<Oid>(type)),
                                          htobe32(++size_), htobe32(1)};
  if (encoded_.empty()) encoded_.resize(sizeof header);
  std::memcpy(encoded_.data(), header.data(), sizeof header);
  absl::StrAppend(&encoded_, BytesOf(htobe32(bytes.size())), bytes);
}

Argument::Argument(uint64_t integer) : type_(Type::kInteger), own_(BytesOf(htobe64(integer))) {}

Argument::Argument(const Array& array)
    : type_(array.element_type_ == Type::kBytes ? Type::kBytesArray : Type::kIntegerArray),
      borrowed_(&array.encoded_) {}

uint64_t Rows::Integer(int row, int column) const {
  uint64_t integer = 0;
  for (const unsigned char byte : Bytes(row, column)) integer = integer << 8 | byte;
  return integer;
}

absl::string_view Rows::Bytes(int row, int column) const {
  return {PQgetvalue(get(), row, column), static_cast<size_t>(PQgetlength(get(), row, column))};
}

}  // namespace stepwell::server::postgres
