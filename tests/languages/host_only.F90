! A program that never loads the CUDA driver. The tests build it with either MPI.
program host_only
    use mpi
    implicit none
    integer :: ranks, total, error

    total = 1
    call MPI_Init(error)
    call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
    call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error)
    call MPI_Finalize(error)
    if (total /= ranks) error stop 'the sum is wrong'
end program
