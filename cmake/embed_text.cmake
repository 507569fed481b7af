# Makes a C source that defines `symbol` as the text of `file`, and puts its path in the variable `result`.
function(embed_text file symbol result)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
    file(READ ${file} digits HEX)
    string(REGEX REPLACE "(..)" "(char)0x\\1," bytes ${digits})
    set(path ${CMAKE_CURRENT_BINARY_DIR}/generated/${symbol}.c)
    file(CONFIGURE OUTPUT ${path} CONTENT "const char ${symbol}[] = {${bytes}0};\n")
    set(${result} ${path} PARENT_SCOPE)
endfunction()
