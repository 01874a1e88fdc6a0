






























@functools.cache
def average(centre):
    return np.nanmean if centre is Centre.MEAN else np.nanmedian
