ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir)/src -I$(srcdir)/include $(CUDA_CPPFLAGS)
warnings = -Wall -Wextra -Wshadow -Wformat=2 -Wundef -Wvla $(WERROR)
AM_CFLAGS = -std=c11 -pthread $(warnings) -Wstrict-prototypes
AM_CXXFLAGS = -std=c++17 -pthread $(warnings) -ffp-contract=off
AM_LDFLAGS = -pthread

EXTRA_DIST = dev scripts docs src/libshunt.map
CLEANFILES =

## The library

# The version script hides every internal symbol, so none can be interposed. The thread-local
# variables are few enough for the space that the loader keeps in reserve.
library_cflags = $(AM_CFLAGS) -fno-semantic-interposition -ftls-model=initial-exec

lib_LTLIBRARIES = libshunt.la
include_HEADERS = include/shunt.h
pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = shunt.pc

libshunt_la_SOURCES = \
	src/pmpi/arguments.h src/pmpi/awareness.c src/pmpi/awareness.h src/pmpi/bootstrap.c \
	src/pmpi/bootstrap.h src/pmpi/collectives.c src/pmpi/communicator.c src/pmpi/communicator.h \
	src/pmpi/contents.c src/pmpi/contents.h src/pmpi/datatype.c src/pmpi/datatype.h \
	src/pmpi/describe.c src/pmpi/describe.h src/pmpi/error.c src/pmpi/error.h src/pmpi/fallback.c \
	src/pmpi/fallback.h src/pmpi/flatten.c src/pmpi/flatten.h src/pmpi/intercept.c \
	src/pmpi/intercept.h src/pmpi/lifetime.c src/pmpi/numbers.h src/pmpi/predefined.c \
	src/pmpi/predefined.h src/pmpi/progress.c src/pmpi/progress.h src/pmpi/region.c \
	src/pmpi/region.h src/pmpi/team.c
libshunt_la_CFLAGS = $(library_cflags)
libshunt_la_CPPFLAGS = $(AM_CPPFLAGS) $(MPI_CPPFLAGS)
libshunt_la_LIBADD = src/libcore.la $(MPI_LIBS)
libshunt_la_LDFLAGS = $(AM_LDFLAGS) -version-info 0:0:0 -Wl,--version-script=$(srcdir)/src/libshunt.map
EXTRA_libshunt_la_DEPENDENCIES = src/libshunt.map

# All that is below src/pmpi, which is compiled without the MPI's header.
noinst_LTLIBRARIES = src/libcore.la
src_libcore_la_CFLAGS = $(library_cflags)
src_libcore_la_SOURCES = \
	src/base/call.c src/base/call.h src/base/clock.h src/base/element.c src/base/element.h \
	src/base/host_memory.c src/base/host_memory.h src/base/layout.c src/base/layout.h \
	src/base/limits.h src/base/log.c src/base/log.h src/base/outcome.c src/base/outcome.h \
	src/base/parse.c src/base/parse.h src/base/settings.c src/base/settings.h src/base/status.h \
	src/base/system.c src/base/system.h src/base/util.h src/base/wait.c src/base/wait.h \
	src/driver/context.c src/driver/context.h src/driver/cuda.c src/driver/cuda.h \
	src/driver/gpu.c src/driver/gpu.h src/driver/nvml.c src/driver/nvml.h src/driver/nvml_abi.h \
	src/driver/pointer.c src/driver/pointer.h \
	src/kernels/batch.h src/kernels/catalog.c src/kernels/catalog.h src/kernels/embed.h \
	src/kernels/fatbin.c src/kernels/launch.c src/kernels/launch.h src/kernels/list.h \
	src/kernels/module.c src/kernels/module.h \
	src/team/board.c src/team/board.h src/team/bootstrap.h src/team/descriptors.c \
	src/team/descriptors.h src/team/mailbox.c src/team/mailbox.h src/team/settle.c \
	src/team/settle.h src/team/step.c src/team/step.h src/team/team.c src/team/team.h \
	src/team/topology.c src/team/topology.h \
	src/memory/barrier.c src/memory/barrier.h src/memory/exports.c src/memory/exports.h \
	src/memory/handles.c src/memory/handles.h src/memory/heap.c src/memory/heap.h \
	src/memory/known_answer.c src/memory/known_answer.h src/memory/mappings.c \
	src/memory/mappings.h src/memory/mirror.c src/memory/mirror.h src/memory/multicast.c \
	src/memory/multicast.h src/memory/range.c src/memory/range.h src/memory/segment.c \
	src/memory/segment.h src/memory/slab.c src/memory/slab.h src/memory/staging.c \
	src/memory/staging.h src/memory/symmetric.c src/memory/symmetric.h \
	src/routes/lockstep.c src/routes/lockstep.h src/routes/naming.c src/routes/naming.h \
	src/routes/nvls.c src/routes/nvls.h src/routes/offer.h src/routes/peer.c src/routes/peer.h \
	src/routes/placement.c src/routes/placement.h src/routes/plan.c src/routes/plan.h \
	src/routes/view.c src/routes/view.h src/routes/worker.c src/routes/worker.h \
	src/core/choice.c src/core/choice.h src/core/dispatch.c src/core/dispatch.h \
	src/core/network_vote.c src/core/network_vote.h src/core/report.c src/core/report.h \
	src/core/rules.c src/core/rules.h src/core/tally.c src/core/tally.h src/core/vote.c \
	src/core/vote.h \
	src/stream/malloc.c src/stream/team.c src/stream/team.h

## Kernels. nvcc makes fatbins, which C files embed, so libtool never sees it.

kernel_sources = \
	src/kernels/kernels.cu src/kernels/barrier.cuh src/kernels/elements.cuh src/kernels/move.cuh \
	src/kernels/operations.cuh src/kernels/pack.cuh src/kernels/switch_move.cuh \
	src/kernels/ptx/multimem.cuh src/kernels/ptx/primitives.cuh
EXTRA_DIST += $(kernel_sources)
kernel_inputs = $(kernel_sources) src/kernels/batch.h src/kernels/list.h src/base/limits.h
kernel_includes = -I$(srcdir)/src -I$(srcdir)/src/kernels/ptx

# No fused multiply-add: a complex product has the same bits on every GPU and on the host.
compile_fatbin = $(AM_V_GEN)$(MKDIR_P) $(@D) && $(NVCC) -fatbin -std=c++17 -O3 -fmad=false \
	--threads 0 -Xfatbin -compress-all $(NVCC_WERROR) $(NVCCFLAGS)

.cu.fatbin:
	$(compile_fatbin) $(NVCC_TARGETS) $(kernel_includes) -o $@ $<

src/kernels/kernels.fatbin: $(kernel_inputs)
fatbin_object = src/kernels/libcore_la-fatbin.lo
$(fatbin_object): src/kernels/kernels.fatbin
CLEANFILES += src/kernels/kernels.fatbin

## Programs that use MPI and the CUDA driver, and know nothing of Shunt

program_cppflags = $(AM_CPPFLAGS) -I$(srcdir) $(MPI_CPPFLAGS)
# The simulated driver serves as the link-time stub, which some toolkits lack. Passing it with -Wl
# keeps libtool from adding a run path, so the programs load whichever libcuda.so.1 the system has.
program_ldflags = $(AM_LDFLAGS) -no-install -Wl,--no-as-needed,tests/sim/.libs/libcuda.so
program_libs = $(MPI_LIBS) -lm

check_PROGRAMS = examples/cg
examples_cg_SOURCES = examples/cg.c
examples_cg_CPPFLAGS = $(program_cppflags)
examples_cg_LDFLAGS = $(program_ldflags)
examples_cg_LDADD = $(program_libs)
examples_cg_DEPENDENCIES = tests/sim/libcuda.la
examples/cg-cg.$(OBJEXT): examples/cg_kernels.fatbin
EXTRA_DIST += examples/cg_kernels.cu
CLEANFILES += examples/cg_kernels.fatbin

check_PROGRAMS += bench/collectives
bench_collectives_SOURCES = bench/collectives.c bench/limit.c bench/limit.h bench/common.c bench/common.h
bench_collectives_CPPFLAGS = $(program_cppflags)
bench_collectives_LDFLAGS = $(program_ldflags)
bench_collectives_LDADD = $(program_libs)
bench_collectives_DEPENDENCIES = tests/sim/libcuda.la
bench/collectives-limit.$(OBJEXT): bench/flag.fatbin
EXTRA_DIST += bench/flag.cu
CLEANFILES += bench/flag.fatbin

check_PROGRAMS += bench/host_call
bench_host_call_SOURCES = bench/host_call.c bench/common.c bench/common.h
bench_host_call_CPPFLAGS = $(program_cppflags)
bench_host_call_LDFLAGS = $(program_ldflags)
bench_host_call_LDADD = $(program_libs)
bench_host_call_DEPENDENCIES = tests/sim/libcuda.la

## The simulated driver. An -rpath makes libtool build a shared library; it is never installed.

preload_ldflags = $(AM_LDFLAGS) -module -avoid-version -rpath /nowhere

check_LTLIBRARIES = tests/sim/libcuda.la tests/sim/libnvidia-ml.la tests/sim/libhosts.la
tests_sim_libcuda_la_SOURCES = \
	tests/sim/backing.c tests/sim/backing.h tests/sim/context.c tests/sim/context.h \
	tests/sim/control.h tests/sim/copy.c tests/sim/device.c tests/sim/device.h tests/sim/entry.c \
	tests/sim/event.c tests/sim/fibers.c tests/sim/fibers.h tests/sim/handle.c tests/sim/handle.h \
	tests/sim/ipc.c tests/sim/kernel.h tests/sim/launch.c tests/sim/machine.h tests/sim/memory.c \
	tests/sim/module.c tests/sim/module.h tests/sim/multicast.c tests/sim/multicast.h \
	tests/sim/region.c tests/sim/region.h tests/sim/stream.c tests/sim/stream.h tests/sim/vmm.c \
	tests/sim/world.c tests/sim/world.h tests/sim/library_kernels.cpp \
	tests/sim/program_kernels.cpp tests/sim/registration.hpp
tests_sim_libcuda_la_CPPFLAGS = $(AM_CPPFLAGS) -I$(srcdir) -I$(srcdir)/tests/sim
tests_sim_libcuda_la_LDFLAGS = $(AM_LDFLAGS) -version-info 1:0:0 -rpath /nowhere \
	-Wl,-Bsymbolic -Wl,--version-script=$(srcdir)/tests/sim/libcuda.map
tests_sim_libnvidia_ml_la_SOURCES = tests/sim/nvml.c
tests_sim_libnvidia_ml_la_LDFLAGS = $(AM_LDFLAGS) -version-info 1:0:0 -rpath /nowhere
tests_sim_libhosts_la_SOURCES = tests/sim/hosts.c tests/sim/machine.h
tests_sim_libhosts_la_LDFLAGS = $(preload_ldflags)
EXTRA_DIST += tests/sim/libcuda.map tests/sim/primitives.cuh tests/sim/multimem.cuh tests/sim/run

## Tests

check_PROGRAMS += tests/unit/unit
tests_unit_unit_SOURCES = \
	tests/unit/catalog.c tests/unit/host_memory.c tests/unit/layout.c tests/unit/mailbox.c \
	tests/unit/main.c tests/unit/plan.c tests/unit/report.c tests/unit/settings.c \
	tests/unit/unit.h tests/unit/vote.c
tests_unit_unit_LDFLAGS = $(AM_LDFLAGS) -no-install
tests_unit_unit_LDADD = src/libcore.la -lcunit

suite_sources = \
	tests/mpi/api.h tests/mpi/cache.c tests/mpi/contexts.c tests/mpi/errors.c \
	tests/mpi/expectation.c tests/mpi/expectation.h tests/mpi/failures.c tests/mpi/fallback.c \
	tests/mpi/gpu.c tests/mpi/gpu.h tests/mpi/harness.c tests/mpi/harness.h tests/mpi/layouts.c \
	tests/mpi/memory.c tests/mpi/ordering.c tests/mpi/routes.c tests/mpi/shapes.c \
	tests/mpi/soak.c tests/mpi/switch.c tests/mpi/symmetric.c tests/mpi/trial.c tests/mpi/trial.h \
	tests/mpi/types.c tests/mpi/values.c tests/mpi/values.h

check_PROGRAMS += tests/mpi/suite
tests_mpi_suite_SOURCES = $(suite_sources)
tests_mpi_suite_CPPFLAGS = $(program_cppflags)
tests_mpi_suite_LDFLAGS = $(program_ldflags)
tests_mpi_suite_LDADD = $(program_libs)
tests_mpi_suite_DEPENDENCIES = tests/sim/libcuda.la
tests/mpi/suite-gpu.$(OBJEXT): tests/mpi/kernels.fatbin
EXTRA_DIST += tests/mpi/kernels.cu
CLEANFILES += tests/mpi/kernels.fatbin

# The same objects, linked with -lshunt in place of the preload.
check_PROGRAMS += tests/mpi/suite_linked
tests_mpi_suite_linked_SOURCES =
tests_mpi_suite_linked_LDFLAGS = $(program_ldflags)
tests_mpi_suite_linked_LDADD = $(tests_mpi_suite_OBJECTS) libshunt.la $(program_libs)
tests_mpi_suite_linked_DEPENDENCIES = $(tests_mpi_suite_OBJECTS) libshunt.la tests/sim/libcuda.la

check_PROGRAMS += tests/mpi/host_only
tests_mpi_host_only_SOURCES = tests/mpi/host_only.c
tests_mpi_host_only_CPPFLAGS = $(program_cppflags)
tests_mpi_host_only_LDFLAGS = $(AM_LDFLAGS) -no-install
tests_mpi_host_only_LDADD = $(MPI_LIBS)

check_LTLIBRARIES += tests/mpi/libaware.la
tests_mpi_libaware_la_SOURCES = tests/mpi/aware.c
tests_mpi_libaware_la_LDFLAGS = $(preload_ldflags)

# The library's own objects, with kernels that need no switch. See tests/gpu/switchless.c.
check_LTLIBRARIES += tests/gpu/libshunt_switchless.la
tests_gpu_libshunt_switchless_la_SOURCES = tests/gpu/switchless.c tests/gpu/views.h
tests_gpu_libshunt_switchless_la_LIBADD = $(libshunt_la_OBJECTS) $(libshunt_la_LIBADD)
tests_gpu_libshunt_switchless_la_DEPENDENCIES = libshunt.la
tests_gpu_libshunt_switchless_la_LDFLAGS = $(preload_ldflags) -Wl,--version-script=$(srcdir)/src/libshunt.map \
	-Wl,--wrap=cuda_is_loaded -Wl,--wrap=kernel_image
tests/gpu/switchless.lo: tests/gpu/switchless.fatbin
tests/gpu/switchless.fatbin: $(kernel_inputs) tests/gpu/multimem.cuh tests/gpu/views.h
	$(compile_fatbin) -arch=sm_90 -I$(srcdir)/tests/gpu $(kernel_includes) \
	    -o $@ $(srcdir)/src/kernels/kernels.cu
EXTRA_DIST += tests/gpu/multimem.cuh
CLEANFILES += tests/gpu/switchless.fatbin

EXTRA_DIST += tests/run tests/exports.txt tests/parts tests/model

.PHONY: simulator test-programs
simulator: libshunt.la tests/sim/libcuda.la tests/sim/libnvidia-ml.la tests/sim/libhosts.la
test-programs: libshunt.la $(check_LTLIBRARIES) $(check_PROGRAMS)

check-local: test-programs
	MPIEXEC="$${MPIEXEC:-$(subst mpicc,mpiexec,$(MPICC))}" $(srcdir)/tests/run $(abs_builddir)

clean-local:
	rm -rf logs
