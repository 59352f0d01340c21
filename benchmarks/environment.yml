name: shrinklab-r-peers
channels:
  - conda-forge
  - nodefaults
dependencies:
  - r-ashr
  - r-base
  - r-jsonlite
  - r-mass
  - r-metafor
  - r-mixsqp
  - r-vgam
