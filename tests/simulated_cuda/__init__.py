"""The real CuPy with no GPU, on a simulated CUDA driver. It needs Linux on x86-64, g++ and binutils.

    scripts/simulate_gpu pytest -m gpu                # anything, under the simulated driver
    scripts/test -m thorough tests/simulated_cuda     # the suite, for both CUDA extras

CuPy, cuda-bindings, NVRTC and the search for libraries are the real ones, installed from an extra (`environments`).
Only the calls that need a card are ours (`driver.cpp`). Each Python process gets them as it starts (`startup/`,
`activation`), and kernels and products run on the CPU (`execution`). It shows that CuPy is called rightly, and says
nothing of speed or of cuBLAS's own arithmetic.
"""
