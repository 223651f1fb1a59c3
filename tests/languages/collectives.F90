! Offloaded and staged calls on device arrays, through mpif.h, or with USE_mpi or USE_f08 a module.
! With the argument "brief" it makes the same calls as that scenario of world.c.
#ifdef USE_f08
#define HANDLE(kind) type(kind)
#define STATUS(name) type(MPI_Status) :: name
#define STATUSES(name, count) type(MPI_Status) :: name(count)
#define TAG_OF(name) name%MPI_TAG
#define TAG_AT(name, i) name(i)%MPI_TAG
#else
#define STATUS(name) integer :: name(MPI_STATUS_SIZE)
#define STATUSES(name, count) integer :: name(MPI_STATUS_SIZE, count)
#define TAG_OF(name) name(MPI_TAG)
#define TAG_AT(name, i) name(MPI_TAG, i)
#define HANDLE(kind) integer
#endif

program collectives
    use device
#if defined USE_f08
    use mpi_f08
#elif defined USE_mpi
    use mpi
#endif
    implicit none
#if !defined USE_f08 && !defined USE_mpi
    include 'mpif.h'
#endif
    integer, parameter :: n = 1000
    integer, pointer, contiguous :: a(:), b(:)
    integer, allocatable :: counts(:), offsets(:)
    integer :: rank, ranks, root, error = -1
    HANDLE(MPI_Comm) :: comm
    character(16) :: mode

    call get_command_argument(1, mode)
    if (mode == 'brief') then
        call brief()
    else if (mode == 'unseen') then
        call unseen()
#ifdef HAS_SESSIONS
    else if (mode == 'session') then
        call in_a_session()
#endif
    else
        call in_the_world()
    end if
    call device_close()

contains

    subroutine set_up()
        integer :: r
        call MPI_Comm_rank(comm, rank, error)
        call MPI_Comm_size(comm, ranks, error)
        root = ranks - 1
        counts = [(n - r, r=0, ranks - 1)]
        offsets = [(sum(counts(:r)), r=0, ranks - 1)]
        call device_open(rank)
        call device_array(a, 2 * n * ranks)
        call device_array(b, 2 * n * ranks)
    end subroutine

    subroutine tear_down()
        call device_free(a)
        call device_free(b)
        call MPI_Comm_free(comm, error)
        call expect(error == MPI_SUCCESS .and. comm == MPI_COMM_NULL, 'Comm_free')
    end subroutine

    subroutine brief()
        integer :: total
        call MPI_Init(error)
        call MPI_Comm_split(MPI_COMM_WORLD, 0, 0, comm, error)
        call set_up()
        call upload(a, series(rank, 0, n))
        call MPI_Allreduce(MPI_IN_PLACE, a, n, MPI_INTEGER, MPI_SUM, comm, error)
        call check('Allreduce', a, sums(0, n))
        call tear_down()
        call MPI_Allreduce(1, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error)
        call expect(route_is('mpi') .and. total == ranks, 'Allreduce on the host')
        call MPI_Finalize(error)
    end subroutine

    ! As under a tool that takes these calls for itself. Handles come back.
    subroutine unseen()
        integer :: parts
        call PMPI_Init(error)
        comm = MPI_COMM_WORLD
        call set_up()
        do parts = 1, 2
            call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
            call MPI_Comm_split(MPI_COMM_WORLD, mod(rank, parts), 0, comm, error)
            call MPI_Comm_rank(comm, rank, error)
            call MPI_Comm_size(comm, ranks, error)
            call upload(a, series(rank, 0, n))
            call MPI_Allreduce(MPI_IN_PLACE, a, n, MPI_INTEGER, MPI_SUM, comm, error)
            call check('Allreduce', a, sums(0, n))
            call PMPI_Comm_free(comm, error)
        end do
        call device_free(a)
        call device_free(b)
        call PMPI_Finalize(error)
    end subroutine

    subroutine in_the_world()
        integer :: provided = -1
        HANDLE(MPI_Comm) :: first, spare
        HANDLE(MPI_Request) :: request
        call MPI_Init_thread(MPI_THREAD_FUNNELED, provided, error)
        call expect(error == MPI_SUCCESS .and. provided >= MPI_THREAD_FUNNELED, 'Init_thread')
        call MPI_Comm_dup(MPI_COMM_WORLD, first, error)
        call MPI_Comm_dup_with_info(first, MPI_INFO_NULL, spare, error)
        call MPI_Comm_idup(spare, comm, request, error)
        call MPI_Wait(request, MPI_STATUS_IGNORE, error)
        call MPI_Comm_free(first, error)
        call set_up()
        call broadcasts() ! As a first call, one is offloaded only if all three were intercepted.
        call every_collective()
        call tear_down()
        call MPI_Comm_disconnect(spare, error)
        call expect(error == MPI_SUCCESS .and. spare == MPI_COMM_NULL, 'Comm_disconnect')
        call MPI_Finalize(error)
        call expect(error == MPI_SUCCESS, 'Finalize')
    end subroutine

#ifdef HAS_SESSIONS
    subroutine in_a_session()
        HANDLE(MPI_Session) :: session
        HANDLE(MPI_Group) :: group
        call MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, session, error)
        call MPI_Group_from_session_pset(session, 'mpi://WORLD', group, error)
        call MPI_Comm_create_from_group(group, 'all', MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, comm, error)
        call MPI_Group_free(group, error)
        call set_up()
        call reductions()
        call tear_down()
        call MPI_Session_finalize(session, error)
        call expect(error == MPI_SUCCESS, 'Session_finalize')
    end subroutine
#endif

    subroutine every_collective()
        call reductions()
        call scatters()
        call gathers()
        call exchanges()
        call broadcasts()
        call messages()
        call completions()
        call persistent_requests()
        call nonblocking_collectives()
        call neighbors()
        call local_calls()
        call refusals()
        call bad_argument()
#ifdef USE_f08
        call f08_forms()
#endif
    end subroutine

    ! Rank r's input from element `first` on, counted from 0.
    function series(r, first, count)
        integer, intent(in) :: r, first, count
        integer :: series(count), i
        series = [(r + first + i, i=0, count - 1)]
    end function

    function sums(first, count)
        integer, intent(in) :: first, count
        integer :: sums(count)
        sums = ranks * series(0, first, count) + ranks * (ranks - 1) / 2
    end function

    ! Also spoils b and the error code, so that the next call must set them.
    subroutine check(name, array, values)
        character(*), intent(in) :: name
        integer, pointer, contiguous, intent(in) :: array(:)
        integer, intent(in) :: values(:)
        logical :: peer, nvls, nccl
        peer = route_is('peer')
        nvls = route_is('nvls')
        call expect(error == MPI_SUCCESS, name//': the error code')
        nccl = route_is('nccl')
        call expect(peer .or. nvls .or. nccl, name//': the route')
        if (size(values) > 0) call expect(holds(array, values), name//': the values')
        call upload(b, spread(-1, 1, size(b)))
        error = -1
    end subroutine

    subroutine reductions()
        call upload(a, series(rank, 0, n))
        call MPI_Allreduce(a, b, n, MPI_INTEGER, MPI_MAX, comm, error)
        call check('Allreduce', b, series(ranks - 1, 0, n))
        call upload(b, series(rank, 0, n))
        call MPI_Allreduce(MPI_IN_PLACE, b, n, MPI_INTEGER, MPI_SUM, comm, error)
        call check('Allreduce in place', b, sums(0, n))

        call MPI_Reduce(a, b, n, MPI_INTEGER, MPI_SUM, root, comm, error)
        call check('Reduce', b, sums(0, merge(n, 0, rank == root)))
        if (rank == root) then
            call MPI_Reduce(MPI_IN_PLACE, a, n, MPI_INTEGER, MPI_SUM, root, comm, error)
        else
            call MPI_Reduce(a, b, n, MPI_INTEGER, MPI_SUM, root, comm, error)
        end if
        call check('Reduce in place', a, sums(0, merge(n, 0, rank == root)))
    end subroutine

    subroutine check_staged(name, values)
        character(*), intent(in) :: name
        integer, intent(in) :: values(:)
        call expect(error == MPI_SUCCESS, name//': the error code')
        call expect(route_is('staged'), name//': the route')
        call expect(holds(b, values), name//': the values')
        call upload(b, spread(-1, 1, size(b)))
        error = -1
    end subroutine

    integer function neighbor(step)
        integer, intent(in) :: step
        neighbor = modulo(rank + step, ranks)
    end function

    subroutine messages()
        STATUS(status)
        HANDLE(MPI_Request) :: request
        HANDLE(MPI_Message) :: message
        integer :: count
        call upload(a, series(rank, 0, n))
        call MPI_Sendrecv(a, 5, MPI_INTEGER, neighbor(1), 3, b, n, MPI_INTEGER, MPI_ANY_SOURCE, &
                          MPI_ANY_TAG, comm, status, error)
        call check_staged('Sendrecv', [series(neighbor(-1), 0, 5), -1])
        call MPI_Get_count(status, MPI_INTEGER, count, error)
        call expect(count == 5 .and. TAG_OF(status) == 3, 'Sendrecv: the status')

        call MPI_Issend(a, n, MPI_INTEGER, neighbor(1), 4, comm, request, error)
        call MPI_Mprobe(neighbor(-1), 4, comm, message, status, error)
        call MPI_Mrecv(b, n, MPI_INTEGER, message, MPI_STATUS_IGNORE, error)
        call MPI_Wait(request, MPI_STATUS_IGNORE, error)
        call expect(request == MPI_REQUEST_NULL .and. message == MPI_MESSAGE_NULL, 'Mrecv: the handles')
        call check_staged('Mrecv', series(neighbor(-1), 0, n))
    end subroutine

    ! The receive is the second of 40 requests, and the others are null.
    subroutine completions()
        integer, parameter :: many = 40
        STATUS(status)
        STATUSES(statuses, many)
        HANDLE(MPI_Request) :: requests(many)
        integer :: way, index, done, indices(many)
        logical :: flag
        do way = 1, 8
            requests = MPI_REQUEST_NULL
            call MPI_Irecv(b, n, MPI_INTEGER, neighbor(-1), way, comm, requests(2), error)
            call MPI_Send(a, n, MPI_INTEGER, neighbor(1), way, comm, error)
            flag = .false.
            do while (.not. flag)
                flag = .true.
                index = 2
                done = 0
                if (way == 1) call MPI_Test(requests(2), flag, status, error)
                if (way == 2) call MPI_Request_get_status(requests(2), flag, status, error)
                if (way == 3) call MPI_Waitany(many, requests, index, status, error)
                if (way == 4) call MPI_Testany(many, requests, index, flag, status, error)
                if (way == 5) call MPI_Waitall(many, requests, statuses, error)
                if (way == 6) call MPI_Testall(many, requests, flag, statuses, error)
                if (way == 7) call MPI_Waitsome(many, requests, done, indices, statuses, error)
                if (way == 8) call MPI_Testsome(many, requests, done, indices, statuses, error)
                if (way >= 7) flag = done == 1
            end do
            call check_staged('a completion', series(neighbor(-1), 0, n))
            if (way <= 4) call expect(TAG_OF(status) == way .and. index == 2, 'one status')
            if (way == 5 .or. way == 6) call expect(TAG_AT(statuses, 2) == way, 'all statuses')
            if (way >= 7) call expect(TAG_AT(statuses, 1) == way .and. indices(1) == 2, 'some statuses')
            call expect((requests(2) == MPI_REQUEST_NULL) .eqv. way /= 2, 'the handle')
            call MPI_Waitall(many, requests, MPI_STATUSES_IGNORE, error)
        end do
    end subroutine

    subroutine persistent_requests()
        HANDLE(MPI_Request) :: requests(2)
        integer :: round
        call MPI_Recv_init(b, n, MPI_INTEGER, neighbor(-1), 0, comm, requests(1), error)
        call MPI_Send_init(a, n, MPI_INTEGER, neighbor(1), 0, comm, requests(2), error)
        do round = 1, 2
            call upload(a, series(rank, round, n))
            call MPI_Start(requests(1), error)
            call MPI_Startall(1, requests(2:), error)
            call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, error)
            call check_staged('Start', series(neighbor(-1), round, n))
        end do
        call MPI_Request_free(requests(1), error)
        call MPI_Request_free(requests(2), error)
        call expect(requests(2) == MPI_REQUEST_NULL, 'Request_free')
    end subroutine

    subroutine nonblocking_collectives()
        HANDLE(MPI_Request) :: request
        HANDLE(MPI_Datatype) :: types(ranks)
        integer :: r, ones(ranks), places(ranks), on_host(ranks, 2)
        call upload(b, series(rank, 0, n))
        call MPI_Iscan(MPI_IN_PLACE, b, n, MPI_INTEGER, MPI_MIN, comm, request, error)
        call MPI_Wait(request, MPI_STATUS_IGNORE, error)
        call check('Iscan in place', b, series(0, 0, n))

        call upload(a, series(rank, 0, n))
        call MPI_Iallreduce(a, b, n, MPI_INTEGER, MPI_SUM, comm, request, error)
        call MPI_Wait(request, MPI_STATUS_IGNORE, error)
        call check('Iallreduce', b, sums(0, n))

        types = MPI_INTEGER
        ones = 1
        places = [(4 * r, r=0, ranks - 1)]
        call MPI_Alltoallw(a, ones, places, types, b, ones, places, types, comm, error)
        call check('Alltoallw', b, series(0, rank, ranks))
        call MPI_Ialltoallw(a, ones, places, types, b, ones, places, types, comm, request, error)
        call MPI_Wait(request, MPI_STATUS_IGNORE, error)
        call check('Ialltoallw', b, series(0, rank, ranks))
        on_host(:, 1) = rank
        call MPI_Ialltoallw(on_host(:, 1), ones, places, types, on_host(:, 2), ones, places, types, &
                            comm, request, error)
        call MPI_Wait(request, MPI_STATUS_IGNORE, error)
        call expect(all(on_host(:, 2) == series(0, 0, ranks)), 'Ialltoallw on the host')
        call MPI_Barrier(comm, error)
    end subroutine

    ! Each rank sends one integer to the right. Open MPI 4 has the persistent form under MPIX_.
    subroutine neighbors()
        HANDLE(MPI_Comm) :: ring
        HANDLE(MPI_Request) :: request
        HANDLE(MPI_Datatype) :: types(1)
        integer(MPI_ADDRESS_KIND) :: places(1) = 4
        integer :: ones(1) = 1
        types = MPI_INTEGER
        call MPI_Dist_graph_create_adjacent(comm, 1, [neighbor(-1)], ones, 1, [neighbor(1)], ones, &
                                            MPI_INFO_NULL, .false., ring, error)
        call upload(a, series(rank, 0, n))
        call MPI_Neighbor_allgather(a, 2, MPI_INTEGER, b, 2, MPI_INTEGER, ring, error)
        call check('Neighbor_allgather', b, series(neighbor(-1), 0, 2))
#ifndef USE_f08
#ifndef HAS_SESSIONS
#define MPI_Neighbor_alltoallw_init MPIX_Neighbor_alltoallw_init
#endif
        call MPI_Neighbor_alltoallw_init(a, ones, places, types, b, ones, places, types, ring, &
                                         MPI_INFO_NULL, request, error)
        call MPI_Start(request, error)
        call MPI_Wait(request, MPI_STATUS_IGNORE, error)
        call MPI_Request_free(request, error)
        call check('Neighbor_alltoallw_init', b, [-1, neighbor(-1) + 1, -1])
#endif
        call MPI_Comm_free(ring, error)
    end subroutine

    subroutine local_calls()
        integer(MPI_ADDRESS_KIND) :: position, bytes = 8
        call upload(a, series(5, 0, 2))
        call MPI_Reduce_local(a, b, 2, MPI_INTEGER, MPI_SUM, error)
        call check_staged('Reduce_local', [4, 5, -1])
        position = 0
        call MPI_Pack_external('external32 ', a, 2, MPI_INTEGER, b, bytes, position, error)
        call expect(position == 8, 'Pack_external: the position')
        call check_staged('Pack_external', [5 * 2**24, 6 * 2**24, -1])
    end subroutine

    subroutine refusals()
        HANDLE(MPI_Win) :: win
        integer(MPI_ADDRESS_KIND) :: bytes = 4, zero = 0
        integer, volatile :: window(1)
        integer :: class, ignored
        call MPI_Win_create(window, bytes, 4, MPI_INFO_NULL, comm, win, error)
        call MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN, error)
        call MPI_Win_fence(0, win, error)
        call MPI_Put(a, 1, MPI_INTEGER, neighbor(1), zero, 1, MPI_INTEGER, win, error)
        call MPI_Error_class(error, class, ignored)
        call expect(class == MPI_ERR_BUFFER, 'Put from a device')
        call MPI_Put(counts, 1, MPI_INTEGER, neighbor(1), zero, 1, MPI_INTEGER, win, error)
        call MPI_Win_fence(0, win, error)
        call expect(window(1) == n, 'Put from the host')
        call MPI_Win_free(win, error)
    end subroutine

    subroutine scatters()
        call upload(a, series(rank, 0, n * ranks))
        call MPI_Reduce_scatter(a, b, counts, MPI_INTEGER, MPI_SUM, comm, error)
        call check('Reduce_scatter', b, sums(offsets(rank + 1), counts(rank + 1)))
        call upload(b, series(rank, 0, n * ranks))
        call MPI_Reduce_scatter(MPI_IN_PLACE, b, counts, MPI_INTEGER, MPI_SUM, comm, error)
        call check('Reduce_scatter in place', b, sums(offsets(rank + 1), counts(rank + 1)))

        call MPI_Reduce_scatter_block(a, b, n, MPI_INTEGER, MPI_SUM, comm, error)
        call check('Reduce_scatter_block', b, sums(rank * n, n))
        call MPI_Reduce_scatter_block(MPI_IN_PLACE, a, n, MPI_INTEGER, MPI_SUM, comm, error)
        call check('Reduce_scatter_block in place', a, sums(rank * n, n))
    end subroutine

    subroutine gathers()
        integer :: r
        call upload(a, series(rank, rank * n, n))
        call MPI_Allgather(a, n, MPI_INTEGER, b, n, MPI_INTEGER, comm, error)
        call check('Allgather', b, [(series(r, r * n, n), r=0, ranks - 1)])
        call upload(b, series(rank, 0, n * ranks))
        call MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, b, n, MPI_INTEGER, comm, error)
        call check('Allgather in place', b, [(series(r, r * n, n), r=0, ranks - 1)])

        call MPI_Allgatherv(a, counts(rank + 1), MPI_INTEGER, b, counts, offsets, MPI_INTEGER, comm, error)
        call check('Allgatherv', b, [(series(r, r * n, counts(r + 1)), r=0, ranks - 1)])
        call upload(b, series(rank, 0, n * ranks))
        call MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, b, counts, offsets, MPI_INTEGER, comm, error)
        call check('Allgatherv in place', b, [(series(r, offsets(r + 1), counts(r + 1)), r=0, ranks - 1)])
    end subroutine

    subroutine exchanges()
        integer :: r, mine(ranks), even(ranks), starts(ranks)
        mine = counts(rank + 1)
        even = n
        starts = [(r * n, r=0, ranks - 1)]
        call upload(a, series(rank, 0, n * ranks))
        call MPI_Alltoall(a, n, MPI_INTEGER, b, n, MPI_INTEGER, comm, error)
        call check('Alltoall', b, [(series(r, rank * n, n), r=0, ranks - 1)])
        call upload(b, series(rank, 0, n * ranks))
        call MPI_Alltoall(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, b, n, MPI_INTEGER, comm, error)
        call check('Alltoall in place', b, [(series(r, rank * n, n), r=0, ranks - 1)])

        call MPI_Alltoallv(a, mine, starts, MPI_INTEGER, b, counts, offsets, MPI_INTEGER, comm, error)
        call check('Alltoallv', b, [(series(r, rank * n, counts(r + 1)), r=0, ranks - 1)])
        call MPI_Alltoallv(MPI_IN_PLACE, mine, offsets, MPI_DATATYPE_NULL, a, even, starts, MPI_INTEGER, &
                           comm, error)
        call check('Alltoallv in place', a, [(series(r, rank * n, n), r=0, ranks - 1)])
    end subroutine

    subroutine broadcasts()
        integer(MPI_ADDRESS_KIND) :: address(1)
        HANDLE(MPI_Datatype) :: absolute
        call upload(a, series(rank, 0, n))
        call MPI_Bcast(a, n, MPI_INTEGER, root, comm, error)
        call check('Bcast', a, series(root, 0, n))

        call upload(a, series(rank, 7, n))
        call MPI_Get_address(a, address(1), error)
        call MPI_Type_create_hindexed(1, [n], address, MPI_INTEGER, absolute, error)
        call MPI_Type_commit(absolute, error)
        call MPI_Bcast(MPI_BOTTOM, 1, absolute, root, comm, error)
        call check('Bcast from MPI_BOTTOM', a, series(root, 7, n))
        call MPI_Type_free(absolute, error)
    end subroutine

    subroutine bad_argument()
        integer :: one(1) = 1, total(1)
        call MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN, error)
        call MPI_Allreduce(one, total, 1, MPI_INTEGER, MPI_OP_NULL, comm, error)
        call expect(error /= MPI_SUCCESS, 'an error is returned')
        call MPI_Comm_set_errhandler(comm, MPI_ERRORS_ARE_FATAL, error)
    end subroutine

#ifdef USE_f08
    subroutine f08_forms()
        integer :: i
        call upload(a, series(rank, 0, n))
        call MPI_Allreduce(a, b, n, MPI_INTEGER, MPI_SUM, comm)
        error = MPI_SUCCESS
        call check('Allreduce with no error argument', b, sums(0, n))
#ifdef HAS_LARGE_COUNTS
        call MPI_Allreduce(a, b, int(n, MPI_COUNT_KIND), MPI_INTEGER, MPI_SUM, comm, error)
        call check('Allreduce with a large count', b, sums(0, n))
#endif
        ! Elsewhere the compiler would copy the section, on the host.
        if (MPI_SUBARRAYS_SUPPORTED) then
            call MPI_Bcast(a(1:n:2), n / 2, MPI_INTEGER, root, comm)
            call expect(holds(a, [(root + i, rank + i + 1, i=0, n - 1, 2)]), 'Bcast of a section')
        end if
    end subroutine
#endif
end program
