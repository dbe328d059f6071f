"""OpenCV's plane finder, beside which gpurange is timed. Importing this keeps OpenCV to one thread."""

import cv2
import numpy as np

cv2.setNumThreads(1)


def camera_matrix(camera):
    return np.array([[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1]], np.float32)


def fals_normals(camera, shape):
    """Its 5 x 5 normal estimator, whose tables are built here and so outside any timing."""
    method = cv2.RgbdNormals_RGBD_NORMALS_METHOD_FALS
    return cv2.RgbdNormals_create(*shape, cv2.CV_32F, camera_matrix(camera), 5, 50.0, method)


def plane_finder(camera, shape):
    """A function from depths, as uint16 millimetres or float metres, to the labels of their planes."""
    matrix, normals = camera_matrix(camera), fals_normals(camera, shape)

    def find_planes(depth, **settings):
        points = cv2.depthTo3d(depth, matrix)
        return cv2.findPlanes(points, normals.apply(points), **settings)[0]

    return find_planes


def whole_millimetres(depth, scale=1):
    return np.rint(depth * scale).astype(np.uint16)
