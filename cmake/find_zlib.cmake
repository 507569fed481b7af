# Gives the io library zlib, which htslib needs as well.
pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET zlib)
target_link_libraries(io PRIVATE PkgConfig::ZLIB)
