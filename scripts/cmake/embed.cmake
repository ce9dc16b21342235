# Writes FILES, a list of paths from the working directory, to OUTPUT as the table of base/embedded.h.
set(table "")
foreach(file IN LISTS FILES)
  file(READ "${file}" hex HEX)
  file(SIZE "${file}" size)
  string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${hex}")
  string(APPEND table "    {\"${file}\", \"${escaped}\", ${size}},\n")
endforeach()
file(WRITE "${OUTPUT}" "#include \"base/embedded.h\"

const struct embedded_file embedded_files[] = {
${table}    {NULL, NULL, 0},
};
")
