# From the checkout's root: conda env create --file envs/environment.yaml
# The libraries come from pip, at the pinned versions, so that the bytes equal those of `make run`.
name: evenslice
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pip
  - pip:
      - --constraint requirements.txt
      - --editable ..
