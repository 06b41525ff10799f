#!/bin/sh
# Fits two exponentials to each bright pixel of a fluorescence lifetime image. Run it from the repository's root.
set -eu
mkdir -p out
flim=examples/data/flim
manygrad fit 'a1*exp(-t/tau1) + a2*exp(-t/tau2) + c' --data $flim/y.npy t=$flim/x.npy --loss poisson \
    --start 'a1=0.7*max(data)' --start tau1=0.4 --start 'a2=0.3*max(data)' --start tau2=2.5 --start c=0.1 \
    --bounds a1=0: --bounds tau1=0.05:1 --bounds a2=0: --bounds tau2=1:10 --bounds c=1e-6: \
    --mask $flim/mask.npy --derive 'lifetime=(a1*tau1 + a2*tau2)/(a1 + a2)' -o out/fits.npz --plot out/maps.png
