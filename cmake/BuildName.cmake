# A script that writes OUTPUT, the definition for src/cache/build_name.h, from NAME and the sources
# under ROOT.
file(GLOB_RECURSE files RELATIVE ${ROOT} ${ROOT}/src/*.cpp ${ROOT}/src/*.h ${ROOT}/include/*.h)
set(hashes "")
foreach(name IN LISTS files)
  file(SHA1 ${ROOT}/${name} hash)
  string(APPEND hashes "${name} ${hash}\n")
endforeach()
string(SHA1 hash "${hashes}")
file(WRITE ${OUTPUT} "#include \"cache/build_name.h\"

const char* lowbit::cache::build_name() noexcept { return \"${NAME} ${hash}\"; }
")
