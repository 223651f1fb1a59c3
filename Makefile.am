ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir)/src -I$(srcdir)/include $(CUDA_CPPFLAGS) \
	-DSYSCONFDIR='"$(sysconfdir)"' -DLIBDIR='"$(libdir)"'
warnings = -Wall -Wextra -Wshadow -Wformat=2 -Wundef -Wvla $(WERROR)
AM_CFLAGS = -std=c11 -pthread $(warnings) -Wstrict-prototypes
AM_CXXFLAGS = -std=c++17 -pthread $(warnings) -ffp-contract=off
AM_LDFLAGS = -pthread $(INSTRUMENT)

EXTRA_DIST = .clang-format .clang-tidy CHANGELOG.md CONTRIBUTING.md LICENSE dev docs scripts src/libshunt.map \
	pyproject.toml python setup.py
CLEANFILES =
check_PROGRAMS =
check_LTLIBRARIES =
check_SCRIPTS =

## Programs that use MPI and the CUDA driver, and know nothing of Shunt

program_cppflags = $(AM_CPPFLAGS) -I$(srcdir) $(MPI_CPPFLAGS)
# The simulated driver serves as the link-time stub, which some toolkits lack. Passing it with -Wl
# keeps libtool from adding a run path, so the programs load whichever libcuda.so.1 the system has.
program_ldflags = $(AM_LDFLAGS) -no-install -Wl,--no-as-needed,tests/sim/.libs/libcuda.so
program_libs = $(MPI_LIBS) -lm

include src/build.am
include packaging/build.am
include examples/build.am
include bench/build.am
include bench/movers.am
include tests/sim/build.am
include tests/build.am
include tests/command/build.am
include tests/conformance/build.am
include tests/languages/build.am

.PHONY: simulator test-programs
simulator: libshunt.la shunt$(EXEEXT) $(family_files) $(simulator_libraries)
test-programs: libshunt.la shunt$(EXEEXT) $(family_files) $(check_LTLIBRARIES) $(check_PROGRAMS) $(check_SCRIPTS)

with_launcher = MPIEXEC="$${MPIEXEC:-$(subst mpicc,mpiexec,$(MPICC))}"

# The quick tier, unless TEST_PARTS is `all` or picks some of tests/parts.
check-local: test-programs
	$(with_launcher) $(srcdir)/tests/run $(abs_builddir) $(TEST_PARTS)

installcheck-local: simulator examples/cg$(EXEEXT)
	$(with_launcher) $(srcdir)/tests/install/try '$(prefix)' $(abs_builddir)

AM_DISTCHECK_CONFIGURE_FLAGS = MPICC='$(MPICC)' NVCC='$(NVCC)' --with-inih='$(INIH_SOURCE)'

clean-local:
	rm -rf logs
