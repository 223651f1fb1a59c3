/*
 * Open MPI 4.1 and 5 have one soname, so a Shunt that was built with 5 may be loaded beside 4.1.
 * What 4.1 lacks is therefore weak. A program that runs under 4.1 reaches none of it.
 */
#ifndef SHUNT_PMPI_NEWER_H
#define SHUNT_PMPI_NEWER_H

#include <mpi.h>

#if defined OPEN_MPI && OMPI_MAJOR_VERSION >= 5
#pragma weak PMPI_Comm_create_from_group
#pragma weak PMPI_Comm_idup_with_info
#pragma weak PMPI_Group_from_session_pset
#pragma weak PMPI_Session_c2f
#pragma weak PMPI_Session_f2c
#pragma weak PMPI_Session_finalize
#pragma weak PMPI_Session_init
#pragma weak ompi_mpi_instance_null
#endif

#endif
