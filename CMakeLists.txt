cmake_minimum_required(VERSION 3.20)
project(fatseq VERSION 0.1.0 DESCRIPTION "Embeds protein and DNA sequences of any length" LANGUAGES C)

option(FATSEQ_CUDA "Build the CUDA module if nvcc is there" ON)
option(FATSEQ_TESTS "Build the tests if cmocka is there" ON)
option(FATSEQ_WERROR "Treat warnings as errors" OFF)
option(FATSEQ_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(FATSEQ_SANITIZE_THREADS "Build with ThreadSanitizer" OFF)
option(FATSEQ_FUZZ "Build the libFuzzer targets; needs clang" OFF)

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON) # libraries from a module or from conda are found without it being loaded

include(GNUInstallDirs)
find_package(Threads REQUIRED)
find_package(OpenMP REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(IO REQUIRED IMPORTED_TARGET htslib sqlite3 jansson libcurl libxxhash>=0.8 libzip nettle)
pkg_check_modules(BLAS REQUIRED IMPORTED_TARGET openblas)

include_directories(${PROJECT_SOURCE_DIR})
add_compile_definitions(_GNU_SOURCE FATSEQ_VERSION="${PROJECT_VERSION}")
add_compile_options("$<$<COMPILE_LANGUAGE:C>:-Wall;-Wextra;-Wshadow;-Wstrict-prototypes;-Wvla;-Wformat=2>")
add_compile_options($<$<COMPILE_LANGUAGE:C>:-fopenmp-simd>)
if(FATSEQ_WERROR)
    add_compile_options($<$<COMPILE_LANGUAGE:C>:-Werror>)
endif()
if(FATSEQ_SANITIZE OR FATSEQ_FUZZ)
    add_compile_options("$<$<COMPILE_LANGUAGE:C>:-g;-fsanitize=address,undefined;-fno-sanitize-recover=all>")
    add_link_options(-fsanitize=address,undefined)
endif()
if(FATSEQ_SANITIZE_THREADS)
    add_compile_options("$<$<COMPILE_LANGUAGE:C>:-g;-fsanitize=thread>")
    add_link_options(-fsanitize=thread)
endif()
if(FATSEQ_FUZZ)
    add_compile_options($<$<COMPILE_LANGUAGE:C>:-fsanitize=fuzzer-no-link>)
endif()

# One library for each layer. Each links only to those below it.

add_library(base STATIC base/array.c base/error.c base/queue.c base/system.c base/tensor.c base/text.c)
target_link_libraries(base PUBLIC Threads::Threads m ${CMAKE_DL_LIBS})
file(RELATIVE_PATH module_directory ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/fatseq)
target_compile_definitions(base PRIVATE FATSEQ_MODULE_DIRECTORY="${module_directory}")

include(cmake/embed_text.cmake)
embed_text(io/store/schema.sql STORE_SCHEMA schema_source)
embed_text(io/store/upgrade.sql STORE_UPGRADE upgrade_source)
add_library(io STATIC
    io/table/bed.c io/checkpoint/checkpoint.c io/file/digest.c io/file/draft.c io/sequence/genome.c io/sequence/header.c io/hub/http.c io/hub/hub.c io/text/json.c io/text/lines.c
    io/table/mutations.c io/checkpoint/pickle.c io/sequence/piece.c io/slurm/process.c io/file/publish.c io/sequence/record.c io/checkpoint/safetensors.c io/sequence/reader.c io/slurm/slurm.c
    io/text/stream.c io/checkpoint/torch_file.c io/text/gzip.c io/hub/cache.c io/text/lookahead.c io/checkpoint/mapped_file.c
    io/export/table.c io/export/writer.c
    io/store/file.c io/store/merging.c io/store/reading.c io/store/records.c io/store/results.c io/store/reuse.c
    io/store/runs.c
    io/store/settings.c io/store/sql.c io/store/statement.c io/store/summary.c io/store/checks.c ${schema_source} ${upgrade_source})
target_link_libraries(io PUBLIC base PkgConfig::IO)
include(cmake/find_zlib.cmake)

pkg_check_modules(HDF5 IMPORTED_TARGET hdf5>=1.10.7)
if(HDF5_FOUND)
    add_library(hdf5_module MODULE io/export/hdf5_module.c)
    target_link_libraries(hdf5_module PRIVATE PkgConfig::HDF5)
    set_target_properties(hdf5_module PROPERTIES PREFIX "" OUTPUT_NAME fatseq-hdf5)
    install(TARGETS hdf5_module DESTINATION ${CMAKE_INSTALL_LIBDIR}/fatseq)
else()
    message(STATUS "libhdf5 is missing, so fatseq will not export HDF5.")
endif()

add_library(kernels STATIC
    kernels/devices.c kernels/cpu/attend.c kernels/cpu/cpu.c kernels/cpu/linear.c kernels/cpu/neighbours.c
    kernels/cpu/steps.c)
target_link_libraries(kernels PUBLIC base PRIVATE PkgConfig::BLAS OpenMP::OpenMP_C)
function(add_vector_kernels name)
    add_library(vector_${name} OBJECT kernels/cpu/vector.c)
    target_compile_options(vector_${name} PRIVATE -ffp-contract=fast ${ARGN})
    if(FATSEQ_SANITIZE OR FATSEQ_FUZZ) # bounds and arithmetic stay checked; the rest takes minutes in these loops
        target_compile_options(vector_${name} PRIVATE -g1 -fno-sanitize-address-use-after-scope
            -fno-sanitize=object-size,pointer-overflow,null,alignment,nonnull-attribute)
    endif()
    target_compile_options(vector_${name} PRIVATE -fno-sanitize=thread) # these loops run on a worker's own memory
    target_sources(kernels PRIVATE $<TARGET_OBJECTS:vector_${name}>)
endfunction()
add_vector_kernels(portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    add_vector_kernels(avx2 -DVECTOR_AVX2 -mavx2 -mfma)
    add_vector_kernels(avx512 -DVECTOR_AVX512 -mavx512f -mfma)
endif()

add_library(model STATIC
    model/tokenizer/alphabet.c model/catalog.c model/description.c model/encoder.c model/families/family.c model/head.c model/model.c
    model/source.c model/synthetic.c model/tensors.c model/tokenizer/tokenizer.c)
target_link_libraries(model PUBLIC kernels io)

embed_text(pipelines/query/report.html REPORT_PAGE report_source)
add_library(pipelines STATIC
    pipelines/engine/batch.c pipelines/diagnose/check.c pipelines/input/cleaning.c pipelines/query/collection.c pipelines/engine/worker.c
    pipelines/engine/context.c pipelines/engine/engine.c pipelines/embed/loop.c pipelines/embed/embed.c pipelines/input/estimate.c pipelines/query/export.c
    pipelines/query/lookup.c pipelines/input/record_stream.c pipelines/setup/loaded_model.c pipelines/score/marginals.c pipelines/shard/merge.c
    pipelines/engine/outputs.c pipelines/engine/packer.c pipelines/query/projection.c pipelines/input/reading.c pipelines/setup/run_config.c
    pipelines/query/report.c pipelines/score/score.c pipelines/search/search.c pipelines/query/selection.c pipelines/shard/shard_set.c
    pipelines/search/similarity.c pipelines/input/split.c pipelines/input/summary.c pipelines/diagnose/benchmark.c
    pipelines/slurm/admission.c pipelines/slurm/options.c pipelines/slurm/survey.c
    pipelines/slurm/control.c pipelines/slurm/folder.c pipelines/slurm/job.c pipelines/slurm/plan.c
    pipelines/slurm/scripts.c pipelines/slurm/submit.c ${report_source})
target_link_libraries(pipelines PUBLIC model)

add_executable(fatseq
    app/bench.c app/check.c app/console.c app/doctor.c app/embed.c app/export.c app/flags.c app/get.c app/help.c
    app/info.c app/main.c app/merge.c app/models.c app/report.c app/score.c app/search.c app/slurm.c
    app/slurm_jobs.c app/slurm_status.c app/sql.c app/table.c app/bus_error.c app/idle_threads.c)
target_link_libraries(fatseq PRIVATE pipelines)
install(TARGETS fatseq)

foreach(form man bash)
    add_custom_command(OUTPUT fatseq.${form} DEPENDS fatseq
        COMMAND ${CMAKE_COMMAND} -E env --unset=FATSEQ_MODEL $<TARGET_FILE:fatseq> manual ${form} > fatseq.${form})
endforeach()
add_custom_target(manuals ALL DEPENDS fatseq.man fatseq.bash)
install(FILES ${PROJECT_BINARY_DIR}/fatseq.man DESTINATION ${CMAKE_INSTALL_MANDIR}/man1 RENAME fatseq.1)
install(FILES ${PROJECT_BINARY_DIR}/fatseq.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME fatseq)
install(FILES README.md LICENSE TYPE DOC)
install(DIRECTORY docs examples TYPE DOC PATTERN __pycache__ EXCLUDE)
include(cmake/package.cmake)

if(FATSEQ_CUDA)
    include(cmake/find_nvcc.cmake)
endif()
if(FATSEQ_CUDA AND FATSEQ_NVCC_USABLE)
    enable_language(CUDA)
    add_subdirectory(kernels/cuda)
else()
    message(STATUS "Building fatseq for the CPU only. The GPU module needs nvcc from CUDA 12 or later.")
endif()

if(FATSEQ_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()
