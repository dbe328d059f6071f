"""How the good scans of a part vary, and how far another scan lies outside that. Teaching and inspection use it.

1. `alignment`: the part's pose gives its place in each good scan, which ICP refines. The 16 scans that fit best and
   were seen most nearly from the same side are resampled along the new scan's rays. For a nearly round part, polar
   images of the heights can suggest better places; teaching tries both, and takes those if the good scans fit each
   other better with them than chance would explain.
2. `comparison`: relief is a pixel's depth less that of its neighbours 3 pixels away. Each window of 12 x 12 pixels is
   matched in every reference within 8 pixels, and fitted by a linear combination of its matches. The residual is
   divided by the one that is left when each match is fitted by the others. `gpurange_kernels.anomaly` then pools this
   and three other measures, and holds each to its limit.
3. `learning`: a measure's limit is the median of the good scans' own peaks, plus their spread times Student's t for one
   false alarm in 500. It is never below the peaks' 99th percentile, or below what a line along a rim would give.
"""
