from lpmsim.plugins.restorer import restore

function = restore(__name__)
