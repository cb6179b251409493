version: v2
lint:
  use: [STANDARD, COMMENTS]
  ignore: [grpc] # gRPC's own services keep gRPC's names.
  ignore_only:
    ENUM_VALUE_PREFIX: [stepwell/v1/tensor.proto] # It would have DTYPE_ spelt D_TYPE_.
