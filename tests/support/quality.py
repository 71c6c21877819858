"""Simulated movies with known drift, and NanoPyx's measures of a reconstruction."""

import numpy as np
from scipy import fft, ndimage

from support.nanopyx import nanopyx_member

MOVIES = {
    "real": "blinking/real_tubulin_storm_400x70x70.tif",
    "simulated": "blinking/simulated_microtubules_361x64x64.tif",
}


def wandering(frames, seed=0):
    """A smooth (y, x) for each frame, of a few pixels, starting at zero."""
    rng, time = np.random.default_rng(seed), np.linspace(0, 1, frames)[:, None]
    drift = rng.uniform(-5, 5, 2) * time + rng.uniform(0.3, 0.7, 2) * np.sin(4 * time + [0, 1])
    return drift - drift[0]


def drifting(drift, shape=(64, 80), *, on=0.2, seed=0):
    """Blinking emitters in and around the frame, each at its exact place, with shot noise."""
    rng, margin = np.random.default_rng(seed), np.abs(drift).max() + 5
    area = np.prod(np.add(shape, 2 * margin))
    places = rng.uniform(-margin, np.add(shape, margin), (int(area / 25), 2))
    frames = []
    for shift in drift:
        lit = places[rng.random(len(places)) < on] + shift
        down, along = (
            np.exp(-0.5 * ((np.arange(shape[axis])[:, None] - lit[:, axis]) / 1.3) ** 2)
            for axis in (0, 1)
        )
        frames.append(100 + 200 * down @ along.T)
    return rng.poisson(frames).astype(np.uint16)


def catmull_rom_shift(frames, drift):
    """The definition of correct_drift, as two matrices per frame."""

    def matrix(length, by):
        places = np.arange(length) + by
        weights = np.zeros((length, length))
        for tap in range(-1, 3):
            source = np.floor(places) + tap
            t = np.abs(places - source)
            weight = np.where(
                t < 1, np.polyval([1.5, -2.5, 0, 1], t), np.polyval([-0.5, 2.5, -4, 2], t)
            )
            weights[np.arange(length), source.clip(0, length - 1).astype(int)] += weight
        return weights

    height, width = frames.shape[-2:]
    pairs = zip(frames, drift, strict=True)
    return np.array([matrix(height, y) @ frame @ matrix(width, x).T for frame, (y, x) in pairs])


def enlarged(image, magnification):
    """Band-limited, with mirrored edges, and with the outer edges staying where they are."""
    coefficients = fft.dctn(np.asarray(image, float), norm="ortho") * magnification
    return fft.idctn(coefficients, s=np.multiply(image.shape, magnification), norm="ortho")


def band_limited(shape, period, noise, seed=0):
    """Two noisy views of a scene with no detail finer than `period`."""
    rng = np.random.default_rng(seed)
    frequency = np.hypot(*np.meshgrid(*map(fft.fftfreq, shape), indexing="ij"))
    scene = fft.ifft2(fft.fft2(rng.normal(size=shape)) * (frequency < 1 / period)).real
    return [rng.normal(100 + scene / scene.std(), noise).astype(np.float32) for _ in range(2)]


def blurred_scene(shape, sigma, seed=0):
    return ndimage.gaussian_filter(np.random.default_rng(seed).random(shape), sigma)


def nanopyx_frc(first, second):
    # Its frequency axis reaches the sampling limit two rings early, which is undone here.
    rings = min(first.shape) // 2
    calculator = nanopyx_member("core.analysis.frc", "FIRECalculator")()
    return calculator.calculate_fire_number(first, second) * rings / (rings - 2)


def nanopyx_decorrelation(image):
    analysis = nanopyx_member("core.analysis.decorr", "DecorrAnalysis")()
    analysis.run_analysis(image)
    return analysis.resolution


def nanopyx_error_map(reconstruction, reference):
    fit = nanopyx_member("core.transform.error_map", "ErrorMap")()
    fit.optimise(reference, reconstruction)
    return fit


def nanopyx_drift(movie, frames_per_block):
    """The (y, x) of each frame. NanoPyx gives the correction, which is minus the drift."""
    estimator = nanopyx_member("core.analysis._le_drift_calculator", "DriftEstimator")(
        verbose=False
    )
    table = estimator.run(movie, frames_per_block, 12, ref_option=0, run_type="unthreaded")
    return -table[:, :0:-1]
