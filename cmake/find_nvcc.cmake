# Sets FATSEQ_NVCC_USABLE if there is an nvcc that knows Hopper's instructions. st.async came with CUDA 12.1.
find_program(CMAKE_CUDA_COMPILER NAMES $ENV{CUDACXX} nvcc HINTS ENV CUDA_HOME PATHS /usr/local/cuda PATH_SUFFIXES bin)
if(CMAKE_CUDA_COMPILER)
    execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --version OUTPUT_VARIABLE nvcc_banner ERROR_QUIET)
    if(nvcc_banner MATCHES "release ([0-9]+\\.[0-9]+)" AND CMAKE_MATCH_1 VERSION_GREATER_EQUAL 12.1)
        set(FATSEQ_NVCC_USABLE ON)
        set(CMAKE_CUDA_ARCHITECTURES OFF) # each file names its own
    endif()
endif()
