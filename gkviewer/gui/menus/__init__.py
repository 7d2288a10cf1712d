"""The menus and the toolbar, with the actions behind them."""
