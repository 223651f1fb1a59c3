/* One rank's kernels in a serial, an eager and a replayed call, as text and as a picture. */
#ifndef BENCH_STREAM_TIMELINE_H
#define BENCH_STREAM_TIMELINE_H

#include "layer.h"

/* Ends the job at once if there is no CUPTI or the file cannot be written. */
void timeline_open(const char *path);

/* Collective. Writes and closes the file. CUPTI slows launches down, so time nothing afterwards. */
void timeline_record(layer_t *layer);

#endif
