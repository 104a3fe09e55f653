// Lets JavaScript renew OkHttp's pool, as NativeModules.Connections.renew(). Add your `package` line.
// It compiles against React Native 0.86, and has not run in an app.
import com.facebook.react.ReactPackage
import com.facebook.react.bridge.*
import com.facebook.react.modules.network.NetworkingModule
import com.facebook.react.modules.websocket.WebSocketModule
import com.facebook.react.uimanager.ViewManager

class ConnectionsPackage(pingMillis: Long) : ReactPackage {
  private val connections = Connections(pingMillis)

  // The builder runs for each request, so each gets the current pool. setOkHttpClientFactory would
  // not do, since its client is built once. Each module keeps one builder: if a library sets its
  // own, call both from one.
  init {
    NetworkingModule.setCustomClientBuilder { connections.configure(it) }
    WebSocketModule.setCustomClientBuilder { connections.configure(it) }
  }

  inner class Module : BaseJavaModule() {
    override fun getName() = "Connections"

    @ReactMethod
    fun renew(promise: Promise) {
      connections.renew()
      promise.resolve(null)
    }
  }

  override fun createNativeModules(reactContext: ReactApplicationContext) = listOf(Module())
  override fun createViewManagers(reactContext: ReactApplicationContext) = emptyList<ViewManager<*, *>>()
}
