"""The "global" and "kmeans" strategies: cluster a whole frame's pixels, then classify and merge the patches.

They follow chapters 2 to 5 of R. Hoffman, Object Recognition from Range Images (1986). Pixels on a jump belong to no
face. Below, a roughness is the usual size of a second difference: 1.65 standard deviations of the noise, or one step of
coarsely quantised data.

Departures from the thesis:

- All scans are smoothed twice, where he smooths only real ones. A scan does not say which it is.
- In smoothing, the pixel stands in for a missing neighbour and a tie counts as its mean. Otherwise outlines are
  averaged across jumps, and clean slopes are roughened.
- The background's shift is the farthest offset that many pixels share, since a part may cover his corner. Its tolerance
  is 1.5 roughnesses, not 3 grey levels.
- A jump must also exceed its surroundings by 2.5 roughnesses and one pitch, since on flat quantised data every step
  passes his ratio. Very steep steps extend an edge without the ratio, since depth cameras blur jumps.
- An outer pixel counts in a normal's window if the one between it and the centre does. That is a subset of his window,
  and needs no search.
- CLUSTER takes up to 20 parallel Lloyd steps, and three rounds of sweeps, so that it runs in bounded time.
- k = 2 and k = 12 count as local maxima of S_ave, so some k is always chosen. The spreads of the z-scores have a floor,
  so a flat scan does not cluster its rounding errors.
- The trend test breaks ties in a fixed order, and a chord within 1/512 of its length of the surface is a tie. Results
  then repeat, and clean planes stay planar.
- A patch's normal is that of its least-squares plane, so that both strategies use the same sums.
- Null edges merge in rounds, each patch with one larger neighbour. Otherwise one small patch would bridge two faces.
- A tilt whose relief is under 0.6 roughnesses is a null edge too, and patches under 3 pixels wide are absorbed. A depth
  camera's noise, and the blur of normals along a crease, form clusters of their own.
- A crease needs a turn of over 20° between the normals 3 pixels to either side, or of over 40° if his binomial test is
  negative. That test fires on spheres, and cannot be made on short boundaries.
- A boundary's angle also compares normals 3 pixels to either side, since adjacent ones share most of their windows.
  Smoothing can still make a crease read a fifth low.
- At a patch's edge, a pixel's triangles continue the slope, so that a slanted plane gets its true area.
- A curved face gets a sphere, cylinder or cone of its sense, if one fits.

The tests in tests/kernels and tests/segmentation/hoffman hold the code to his published numbers: the smoothing of
section 2.2, Figure 2-7, Tables 2-1, 3-4 and 4-1, Spearman's quantiles, E of section 4.2.2, and the decision tree's
rates in Tables 4-2 to 4-6. These cannot be reproduced:

- The cone rows of Tables 4-2 to 4-6, and the sphere patch of Table 2-1 at low noise. He does not give their shapes.
- Those tables' eigenvalue-only columns. He finds every plane planar at 3 grey levels of noise, but that plane's
  eigenvalue ratio is 0.05, just over his threshold of 0.047. The trend-only columns describe a rule that is not used.
- Table 5-1, of false creases, since their rate depends on where the clustering puts the boundaries.
"""
