"""The Python package, on each rank of a job.

Usage: mpiexec -n RANKS python package.py DLPack|Torch|CuPy [UNITTEST_ARGUMENT...]
Under torchrun, the team is made from a process group.
"""

import gc
import os
import sys
import unittest

import arrays

import shunt

if "TORCHELASTIC_RUN_ID" in os.environ:
    import torch.distributed

    torch.distributed.init_process_group("gloo")
    rank, size = torch.distributed.get_rank(), torch.distributed.get_world_size()
    new_team = shunt.Team.from_process_group
else:
    from mpi4py import MPI

    rank, size = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size

    def new_team():
        return shunt.Team.from_mpi(MPI.COMM_WORLD)


gpu = getattr(arrays, sys.argv.pop(1))(rank)
RANKS = range(size)


def matrix(rows, columns, seed):
    return [[(3 * i + 5 * j + seed) % 4 - 1 for j in range(columns)] for i in range(rows)]


def flat(rows):
    return [value for row in rows for value in row]


def product(x, weight):
    columns = list(zip(*weight, strict=True))
    return flat([[sum(map(int.__mul__, row, column)) for column in columns] for row in x])


def on_gpu(rows, dtype, transposes=False):
    if transposes:
        return on_gpu(list(zip(*rows, strict=True)), dtype).T
    return gpu.new(flat(rows), dtype).reshape(len(rows), len(rows[0]))


class TeamTest(unittest.TestCase):
    def setUp(self):
        self.team = new_team()
        self.team.set_timeout(20)
        self.addCleanup(self.team.close)

    def expect(self, array, values):
        self.assertEqual(gpu.read(array), list(values))
        self.team.check()


class Collectives(TeamTest):
    def test_allreduce(self):
        for dtype in "int32", "bfloat16", "float64":
            send, recv = gpu.new([rank, 1], dtype), gpu.new([0, 0], dtype)
            self.team.allreduce(send, recv, "max")
            self.team.allreduce(send)
            self.expect(recv, [size - 1, 1])
            self.expect(send, [sum(RANKS), size])
        self.assertEqual(self.team.route, "peer")

    def test_allgather(self):
        recv = gpu.new([-1] * 2 * size)
        self.team.allgather(gpu.new([rank]), recv, [1] * size, [2 * r + 1 for r in RANKS])
        self.expect(recv, flat([-1, r] for r in RANKS))
        self.team.allgather(gpu.new([rank, 7]), recv)
        self.expect(recv, flat([r, 7] for r in RANKS))

    def test_reduce_scatter(self):
        counts, recv = [r + 1 for r in RANKS], gpu.new([0] * (rank + 1))
        self.team.reduce_scatter(gpu.new(flat([r] * (r + 1) for r in RANKS)), recv, counts)
        self.expect(recv, [rank * size] * (rank + 1))

    def test_alltoall(self):
        send, recv = gpu.new([10 * rank + r for r in RANKS]), gpu.new([0] * size)
        self.team.alltoall(send, recv, recv_displacements=list(reversed(RANKS)))
        self.expect(recv, [10 * r + rank for r in reversed(RANKS)])
        scratch = gpu.new([0] * self.team.alltoall_scratch([1] * size, send.dtype))
        self.team.alltoall_pipelined(
            send, scratch, lambda sender, block: gpu.copy(recv[sender : sender + 1], block)
        )
        self.expect(recv, [10 * r + rank for r in RANKS])

    def test_a_chain(self):
        send, recv = gpu.new([rank]), gpu.new([-1])
        to, source = rank + 1 if rank + 1 < size else None, rank - 1 if rank else None
        self.team.sendrecv(send, to, recv if rank else None, source)
        self.expect(recv, [rank - 1])

    def test_parts_of_a_part(self):
        for _ in range(4):
            with self.team.split(rank % 2) as part:
                if rank % 2 == 0:
                    with part.split(part.rank) as alone:
                        self.assertEqual(alone.size, 1)

    def test_a_part(self):
        with self.team.split(rank % 2, -rank) as part:
            members = [r for r in reversed(RANKS) if r % 2 == rank % 2]
            recv = gpu.new([0] * part.size)
            part.allgather(gpu.new([rank]), recv)
            self.assertEqual(part.rank, members.index(rank))
            self.expect(recv, members)


class Gemms(TeamTest):
    FORMS = ("bfloat16", False, True), ("float32", True, False), ("float64", False, False)
    K, M = 5, 3

    def summed(self, rows):
        terms = (product(matrix(rows, self.K, r), matrix(self.K, self.M, r + 1)) for r in RANKS)
        return [sum(values) for values in zip(*terms, strict=True)]

    def operands(self, rows, dtype, transposes_x, transposes_weight):
        return (
            on_gpu(matrix(rows, self.K, rank), dtype, transposes_x),
            on_gpu(matrix(self.K, self.M, rank + 1), dtype, transposes_weight),
        )

    def test_allgather_gemm(self):
        rows = [r + 1 for r in RANKS]
        whole = flat(matrix(rows[r], self.K, r) for r in RANKS)
        for dtype, *transposes in self.FORMS:
            out, gathered = on_gpu([[1] * self.M] * len(whole), dtype), on_gpu(whole, dtype)
            operands = self.operands(rows[rank], dtype, *transposes)
            self.team.allgather_gemm(
                *operands, out, gathered, rows, transposed_x=transposes[0], alpha=2, beta=3
            )
            expected = product(whole, matrix(self.K, self.M, rank + 1))
            self.expect(out, [2 * value + 3 for value in expected])

    def test_reductions(self):
        for dtype, *transposes in self.FORMS:
            own, whole = (on_gpu([[9] * self.M] * rows, dtype) for rows in (2, 2 * size))
            operands, options = self.operands(2 * size, dtype, *transposes), shunt.Options(chunks=2)
            self.team.gemm_reduce_scatter(*operands, own, whole, options=options)
            self.team.gemm_allreduce(*operands, whole)
            expected = self.summed(2 * size)
            self.expect(own, expected[2 * self.M * rank :][: 2 * self.M])
            self.expect(whole, expected)

    def test_gemm_overlap(self):
        out, beside = on_gpu([[0] * self.M] * 4, "float32"), gpu.new([1])
        operands = self.operands(4, "float32", False, False)
        with self.assertRaises(ZeroDivisionError):
            self.team.gemm_overlap(*operands, out, lambda: 1 / 0)
        self.team.gemm_overlap(*operands, out, lambda: self.team.allreduce(beside))
        self.expect(out, product(matrix(4, self.K, rank), matrix(self.K, self.M, rank + 1)))
        self.expect(beside, [size])


class Memory(TeamTest):
    def test_it_outlives_its_team(self):
        values = gpu.symmetric(self.team, [rank] * 20000)
        self.team.allreduce(values, options=shunt.Options(symmetric=True))
        self.team.close()
        self.assertEqual(set(gpu.read(values)), {sum(RANKS)})
        with self.assertRaisesRegex(shunt.ArgumentError, "closed"):
            self.team.allreduce(values)

    def test_it_is_freed_once_no_rank_has_it(self):
        values = gpu.symmetric(self.team, [5])
        for keeper in 0, None:
            values = values if rank == keeper else None
            gc.collect()
            self.team.allocate(4)
            self.assertEqual(len(self.team._allocations), 1 if keeper is None else 2)
            if values is not None:
                self.expect(values, [5])


class Errors(TeamTest):
    def refused(self, text, function, *arguments, **keywords):
        with self.assertRaisesRegex(shunt.ArgumentError, text):
            function(*arguments, **keywords)

    def test_tensors_are_refused_by_name(self):
        team, four, square = self.team, gpu.new([1] * 4), gpu.new([1] * 4).reshape(2, 2)
        team.allreduce(four)
        self.refused("^send is not contiguous", team.allreduce, four[::2])
        self.refused("^recv is not contiguous", team.allreduce, four, square.T)
        self.refused("^recv is on no GPU", team.allreduce, four, gpu.on_host())
        self.refused("^send has the type int16", team.allreduce, gpu.new([1], "int16"))
        self.refused("^recv has the type int32, not", team.allreduce, four, gpu.new([1], "int32"))
        self.refused("^send is a list", team.allreduce, [1])
        self.refused("^recv has 2 elements, and needs 4", team.allreduce, four, four[:2])
        self.refused("^op is 'mean'", team.allreduce, four, op="mean")
        self.refused("^stream is a str", team.allreduce, four, stream="main")
        self.refused("^recv has 4 elements", team.allgather, four, four, [4] * size)
        self.refused("^the counts of recv", team.allgather, four, four, [-1] * size)
        self.refused("^recv is a NoneType", team.sendrecv, four, 0, None, 0)
        self.refused("^weight has the shape", team.gemm_allreduce, square, four, square)
        self.refused("^weight is 1 x 4", team.gemm_allreduce, square, four.reshape(1, 4), square)
        self.refused("^out is not contiguous", team.gemm_allreduce, square, square, square.T)
        self.refused("^x is a .T", team.allgather_gemm, square.T, square, square, four)
        self.refused("^x has 2 rows and out", team.allgather_gemm, square, square, square, four)
        self.expect(four, [size] * 4)

    def test_shunts_own_message(self):
        options = shunt.Options(sms=-1)
        self.refused(
            "shunt_allreduce: .*-1 sms", self.team.allreduce, gpu.new([1]), options=options
        )

    def test_a_peer_never_comes(self):
        self.team.set_timeout(0.05)
        if rank == 0:
            self.team.allreduce(gpu.new([1]), stream=0)
            self.assertRaises(shunt.DeadTeamError, self.team.synchronize, 0)


result = unittest.main(exit=False, failfast=True).result
gpu.close()
if "TORCHELASTIC_RUN_ID" in os.environ:
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()
sys.exit(not result.wasSuccessful())
