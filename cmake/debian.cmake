# The Debian packages that `cpack` makes, one from each component of install.cmake.
set(CPACK_GENERATOR DEB)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT Stepwell)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)

set(CPACK_DEBIAN_PROGRAMS_PACKAGE_NAME stepwell)
set(CPACK_DEBIAN_PROGRAMS_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PROGRAMS_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PROGRAMS_DESCRIPTION
    "The server, the command line and the .proto files. Licensed under Apache-2.0.")

set(CPACK_DEBIAN_LIBRARIES_PACKAGE_NAME libstepwell-dev)
set(CPACK_DEBIAN_LIBRARIES_PACKAGE_SECTION libdevel)
# Debian's CMake files for gRPC fail without pkg-config and protoc's plugin.
set(CPACK_DEBIAN_LIBRARIES_PACKAGE_DEPENDS
    "libabsl-dev, libhwy-dev, libtbb-dev, libgrpc++-dev, libprotobuf-dev, pkg-config, protobuf-compiler-grpc")
set(CPACK_DEBIAN_LIBRARIES_DESCRIPTION
    "The C++ core and client, as static libraries and headers. Licensed under Apache-2.0.")

include(CPack)
