from gkviewer.cli.start import start

start()
