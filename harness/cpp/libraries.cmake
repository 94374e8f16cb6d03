# Included in our own copy of a project's build, to learn how each Generator is run.
#
# add_halide_library ends in one add_custom_command, when all its defaults have been worked out.
# This writes that command's arguments to a file, one on each line, and then lets it go ahead.

function(add_custom_command)
    set(quoted "")
    set(lines "")
    math(EXPR last "${ARGC} - 1")
    foreach (at RANGE ${last})
        string(APPEND quoted " [====[${ARGV${at}}]====]")
        string(APPEND lines "${ARGV${at}}\n")
    endforeach ()

    if (lines MATCHES "\nCOMMAND\n([^\n]+)\n(.*\n)?-n\n([^\n]+)\n(.*\n)?-g\n.*\ntarget=.*\nDEPENDS\n")
        set(generator "${CMAKE_MATCH_1}")
        set(library "${CMAKE_MATCH_3}")
        if (TARGET "${generator}")
            set(generator "$<TARGET_PROPERTY:${generator},NAME>")  # It may be an alias.
        endif ()
        set(linked "$<$<TARGET_EXISTS:${library}>:$<TARGET_PROPERTY:${library},INTERFACE_LINK_LIBRARIES>>")
        file(GENERATE OUTPUT "${CMAKE_BINARY_DIR}/halide-viz/for-$<CONFIG>/${library}"
             CONTENT "${generator}\n${linked}\n${lines}")
    endif ()

    cmake_language(EVAL CODE "_add_custom_command(${quoted})")
endfunction()
