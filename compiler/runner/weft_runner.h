// `weft run` and `weft bench` for a pipeline that is already compiled. A whole program:
//
//   #include "blur.h"
//   #include "weft_runner.h"
//
//   int main(int argc, char **argv) {
//     return weft_runner_main(argc, argv, blur_argv, blur_metadata());
//   }
//
//   cc main.c blur.a libweft_runner.a -lpng -ljpeg -lm -lpthread -ldl
//   ./a.out run src=photo.png dst=out.png
#ifndef WEFT_RUNNER_H
#define WEFT_RUNNER_H

#ifdef __cplusplus
extern "C" {
#endif

struct halide_filter_metadata_t;

// `argv[1]` is "run" or "bench". Prints results and errors, and returns the exit code: 0, 1 for a
// failure, or 2 for a wrong command line.
int weft_runner_main(int argc, char **argv, int (*call)(void **),
                     const struct halide_filter_metadata_t *metadata);

#ifdef __cplusplus
}
#endif

#endif
