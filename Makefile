PYTHON ?= python3
# numba-cuda, which the tests and a GPU need, has no build for a later Python.
CUDA_PYTHON ?= python$(shell cat .python-version)

.PHONY: demo test lint sklearn-tests bench gpu-report

demo: .venv-demo/ready
	.venv-demo/bin/python -m bench.demo

test: .venv-test/ready
	.venv-test/bin/python -m pytest -n auto --maxprocesses 4

lint: .venv-test/ready
	.venv-test/bin/ruff check .
	.venv-test/bin/ruff format --check .
	.venv-test/bin/mypy

sklearn-tests: .venv-test/ready
	.venv-test/bin/python -m pytest -n auto --maxprocesses 4 -p tests.sklearn_suite \
		--pyargs sklearn.ensemble.tests.test_forest sklearn.tree.tests.test_monotonic_tree \
		sklearn.ensemble.tests.test_bagging sklearn.ensemble.tests.test_weight_boosting \
		sklearn.ensemble.tests.test_gradient_boosting

bench: .venv-bench/ready
	.venv-bench/bin/python -m bench.peers $(ARGS)

# Installs nothing: it uses the packages that $(PYTHON) already has.
gpu-report:
	PYTHONPATH=kernels:$$PYTHONPATH $(PYTHON) -m bench.gpu_report $(ARGS)

# The demo takes the CUDA extra that suits the driver, if there is one.
CUDA_MAJOR = $(shell nvidia-smi 2>/dev/null | sed -n 's/.*CUDA [UMD ]*Version: \(1[23]\).*/\1/p')
EXTRAS_demo = $(if $(CUDA_MAJOR),[cuda$(CUDA_MAJOR)])
EXTRAS_test = [test,lint$(if $(filter 13,$(CUDA_MAJOR)),$(COMMA)cuda13)]
EXTRAS_bench = [bench$(if $(CUDA_MAJOR),$(COMMA)cuda$(CUDA_MAJOR))]
COMMA = ,

.PRECIOUS: .venv-%/ready
.venv-%/ready: pyproject.toml .python-version
	$(if $(EXTRAS_$*),$(CUDA_PYTHON),$(PYTHON)) -m venv --clear .venv-$*
	.venv-$*/bin/python -m pip install --quiet --editable '.$(EXTRAS_$*)'
	touch $@
